"""Reads others' JSON so that a misshapen part is absent, and never a crash."""

from datetime import UTC, datetime, timedelta
from typing import Any

from livegate.core.evidence import as_figure


def members(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def elements(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def figure(value: object) -> float | None:
    """A finite number, also one that was written as text."""
    try:
        return as_figure(float(value) if isinstance(value, str) else value)
    except ValueError:
        return None


def moment(value: Any, *, plus_seconds: float = 0) -> datetime | None:
    """An ISO 8601 time in UTC. One without a zone could be any time, so it is none."""
    try:
        time = datetime.fromisoformat(value) + timedelta(seconds=plus_seconds)
        return time.astimezone(UTC) if time.tzinfo and 1970 <= time.year < 9000 else None
    except (TypeError, ValueError, OverflowError):
        return None
