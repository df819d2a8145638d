"""A tenant's Slack workspace, its channels, and the Slack users who are reviewers."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from livegate.wire.base import Body, Id, Reply, Time
from livegate.wire.webhooks import Health

Channel = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=r"^#?[^\s#@<>]{1,80}$"),
    Field(description="A channel's id, such as C0123ABCD, or its #name."),
]
SlackUserId = Annotated[str, StringConstraints(pattern=r"^[UWuw][A-Za-z0-9]{1,30}$", to_upper=True)]
Credential = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[!-~]{8,512}$")]


class SlackSpec(Body):
    bot_token: Credential = Field(repr=False)
    signing_secret: Credential = Field(repr=False)
    channel: Channel | None = Field(default=None, description="For projects that have none of their own.")


class ChannelSpec(Body):
    channel: Channel


class ProjectChannel(Reply):
    project_id: str
    channel: str


class Workspace(Reply):
    team_id: str
    team_name: str
    request_url: str = Field(description="Where the Slack app must send clicks.")
    channel: str | None = None
    channels: list[ProjectChannel]
    deliveries: Health
    created_at: Time
    updated_at: Time


class Manifest(Reply):
    manifest: dict[str, Any]
    create_url: str = Field(description="Opens Slack's page for a new app, with the manifest filled in.")


class LinkSpec(Body):
    reviewer: Id = Field(description="A reviewer's user id or email.")


class Link(Reply):
    slack_user_id: str
    user_id: str
    name: str
    created_at: Time
