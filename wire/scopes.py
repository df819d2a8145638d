"""Scopes and actors, as the API spells them."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from livegate.core import limits
from livegate.core.errors import LivegateError
from livegate.core.scopes import Path, Scope, ScopeKind, make_path
from livegate.wire.base import Body, Reply, Uuid

_NEEDS = {"tenant": [], "org": ["orgId"], "project": ["projectId"], "segment": ["projectId", "path"]}


class Segment(Body):
    key: str
    value: str


def path_of(segments: list[Segment] | None) -> Path:
    return make_path((step.key, step.value) for step in segments or ())


class WireScope(Body):
    kind: ScopeKind
    org_id: Uuid | None = None
    project_id: Uuid | None = None
    path: list[Segment] | None = Field(default=None, min_length=1, max_length=limits.SEGMENT_STEPS)

    @model_validator(mode="after")
    def _has_the_fields_of_its_kind(self) -> Self:
        given = {"orgId": self.org_id, "projectId": self.project_id, "path": self.path}
        if [name for name, value in given.items() if value] != _NEEDS[self.kind]:
            raise ValueError(
                f"a {self.kind} scope takes {' and '.join(_NEEDS[self.kind]) or 'no other field'}"
            )
        try:
            path_of(self.path)
        except LivegateError as error:
            raise ValueError(error.message) from None
        return self

    @classmethod
    def of(cls, scope: Scope) -> "WireScope":
        return cls.model_validate(scope_json(scope))


def scope_json(scope: Scope) -> dict[str, Any]:
    if scope.path:
        path = [{"key": key, "value": value} for key, value in scope.path]
        return {"kind": "segment", "projectId": scope.project_id, "path": path}
    if scope.project_id:
        return {"kind": "project", "projectId": scope.project_id}
    return {"kind": "org", "orgId": scope.org_id} if scope.org_id else {"kind": "tenant"}


class ActorReply(Reply):
    kind: Literal["user", "service"]
    id: str
