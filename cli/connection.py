"""Which server a command talks to, and as whom."""

import os
import re
from typing import TYPE_CHECKING

from livegate.config.folder import DataFolder
from livegate.core.errors import LivegateError

if TYPE_CHECKING:
    from livegate.client import Client


def connect(*, timeout: float = 120, retries: int = 3) -> "Client":
    url, token = address_and_token()
    from livegate.client import Client

    return Client(url, token, timeout=timeout, retries=retries)


def address_and_token() -> tuple[str, str]:
    """The variables, with what they leave out taken from the data folder of a nearby `livegate up`."""
    url, token = (os.environ.get(name, "").strip() for name in ("LIVEGATE_URL", "LIVEGATE_TOKEN"))
    if url and token:
        return url, token
    own_url, own_token = _of_folder()
    if not url and not own_url:
        raise LivegateError(
            "bad-setting",
            "There is no server to talk to. "
            "Set LIVEGATE_URL and LIVEGATE_TOKEN, or run `livegate up` in this folder.",
        )
    # The folder's token is an admin's, and goes only to the folder's own server.
    if not token and url.rstrip("/").replace("//localhost:", "//127.0.0.1:") in ("", own_url):
        token = own_token
    if not token:
        raise LivegateError(
            "bad-setting", "LIVEGATE_TOKEN is not set. `livegate tokens create` makes a token."
        )
    return url or own_url, token


def _of_folder() -> tuple[str, str]:
    try:
        folder = DataFolder.nearby()
        url, token = (folder.read("url"), folder.read("token")) if folder else (None, None)
    except OSError as error:
        raise LivegateError("bad-setting", f"Cannot read {error.filename}: {error.strerror}.") from None
    # A folder can arrive with a cloned repository, and must not steer LIVEGATE_TOKEN off this machine.
    return (url, token or "") if url and re.fullmatch(r"http://127\.0\.0\.1:[0-9]+", url) else ("", "")
