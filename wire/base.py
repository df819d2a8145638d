"""What every body shares: camelCase names, bounded text, and times in UTC with milliseconds."""

from datetime import UTC, datetime
from typing import Annotated, Generic, TypeVar

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    StringConstraints,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from livegate.core import limits

T = TypeVar("T")


class _Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        from_attributes=True,
        defer_build=True,
    )

    def encode(self) -> bytes:
        """The JSON on the wire. A field left at its default is omitted; a required one is always there."""
        return self.__pydantic_serializer__.to_json(self, by_alias=True, exclude_defaults=True)


class Body(_Model):
    """A request. An unknown key is refused, so a typo never passes for an option left out."""

    model_config = ConfigDict(extra="forbid", from_attributes=False, defer_build=False)


class Reply(_Model):
    """An answer. Unknown keys are ignored, so an older client reads a newer server."""

    def holds_secret(self) -> bool:
        """If so, it is shown once: an idempotency key does not store it."""
        return False

    def changed_nothing(self) -> bool:
        """If so, a route that would answer 201 answers 200."""
        return False


class Page(Reply, Generic[T]):
    data: list[T]
    has_more: bool
    next_cursor: str | None = None


class Listing(Reply, Generic[T]):
    """A whole list, never paged."""

    data: list[T]


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").removesuffix("+00:00") + "Z"


def _in_utc(moment: datetime) -> datetime:
    if not 1 < moment.year < 9999:
        raise ValueError("the year is out of range")
    return moment.astimezone(UTC)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


Time = Annotated[
    AwareDatetime,
    AfterValidator(_in_utc),
    PlainSerializer(format_time, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Uuid = Annotated[
    str, StringConstraints(pattern=r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$", to_lower=True)
]
Id = Annotated[str, StringConstraints(min_length=1, max_length=limits.ID_LENGTH), AfterValidator(_not_blank)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200), AfterValidator(_not_blank)]
Reason = Annotated[
    str, StringConstraints(min_length=1, max_length=limits.REASON_LENGTH), AfterValidator(_not_blank)
]
Description = Annotated[str, StringConstraints(max_length=limits.REASON_LENGTH)]
