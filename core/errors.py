"""The one exception that Livegate raises for anything a caller did or can act on."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class LivegateError(Exception):
    """A refusal with a stable `code`, a sentence for people and `details` for programs."""

    def __init__(self, code: str, message: str, /, **details: Any) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return self.message


class Issue(NamedTuple):
    """One thing wrong with an input. `path` is a JSON pointer into it."""

    path: str
    message: str


def pointer(*steps: str | int) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def invalid(subject: str, issues: Iterable[Issue], *, code: str = "validation-failed") -> LivegateError:
    """An error that lists every issue, and names the first few in its message."""
    found = list(issues)
    named = "; ".join(f"{path}: {message}" if path else message for path, message in found[:3])
    more = f" (and {len(found) - 3} more)" if len(found) > 3 else ""
    return LivegateError(code, f"{subject}: {named}{more}", issues=[issue._asdict() for issue in found])
