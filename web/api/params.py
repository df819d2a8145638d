"""Path and query parameters that many routes share."""

from typing import Annotated

from fastapi import Depends, Query
from pydantic import AfterValidator, BeforeValidator, ValidationError, WithJsonSchema

from livegate.core.errors import LivegateError
from livegate.core.scopes import ScopeKind, parse_path
from livegate.store.tx import Paging
from livegate.wire.base import Uuid
from livegate.wire.checking import refusal
from livegate.wire.scopes import WireScope

MOST_WAIT_SECONDS = 60

# An id that is not a UUID names nothing, so it is simply not found.
PathId = Annotated[str, AfterValidator(str.lower)]
ProjectId = Annotated[Uuid | None, Query(alias="projectId")]
OrgId = Annotated[Uuid | None, Query(alias="orgId")]
Segments = Annotated[list[str] | None, Query(description="`key:value`, repeated from coarse to fine.")]
Wait = Annotated[float, Query(ge=0, le=MOST_WAIT_SECONDS, description="Seconds to hold the answer for.")]
Flag = Annotated[
    bool, BeforeValidator(lambda given: given in ("true", True)), WithJsonSchema({"type": "boolean"})
]
IncludeRetired = Annotated[Flag, Query(alias="includeRetired")]


async def _paging(
    limit: Annotated[str, Query(description="25 unless a number from 1 up; at most 100.")] = "",
    cursor: str | None = None,
) -> Paging:
    asked = int(limit) if limit.isascii() and limit.isdigit() and len(limit) < 20 else 0
    return Paging(min(asked or 25, 100), cursor or None)


async def _scope(
    kind: Annotated[ScopeKind | None, Query(alias="scopeKind")] = None,
    scope_id: Annotated[Uuid | None, Query(alias="scopeId")] = None,
    segment: Segments = None,
) -> WireScope | None:
    if kind is None:
        if scope_id or segment:
            raise LivegateError("bad-input", "scopeKind: it is required with scopeId or segment.")
        return None
    path = [{"key": key, "value": value} for key, value in parse_path(segment or ())]
    try:
        named = {"orgId" if kind == "org" else "projectId": scope_id}
        return WireScope.model_validate({"kind": kind, "path": path or None, **named})
    except ValidationError as error:
        raise refusal(({**each, "loc": ["scopeKind"]} for each in error.errors()), in_body=False) from None


Paged = Annotated[Paging, Depends(_paging)]
InScope = Annotated[WireScope | None, Depends(_scope)]


def comma_separated(given: list[str] | None) -> list[str] | None:
    """For a parameter that may be repeated, or hold several values with commas."""
    return [value for each in given for value in each.split(",")] if given else None
