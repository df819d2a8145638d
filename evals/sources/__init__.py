"""Services that hold eval runs. Each kind is one module with a `fetch(remote, run_id)` function."""

import importlib
from typing import TYPE_CHECKING, Protocol

from livegate.core.evidence import Evidence

if TYPE_CHECKING:
    from livegate.config.sources import EvalSourceSettings


class NotReady(Exception):
    """There is no answer yet: the run is still going, or its source is down or rate-limiting."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.retry_after = retry_after


class Source(Protocol):
    def fetch(self, run_id: str) -> Evidence:
        """The run as evidence. Safe to call from many threads, and bounded in time and size.

        Raises `NotReady` if asking later may help, and otherwise a `LivegateError`: `eval-run-not-found`,
        `eval-run-not-comparison` or `eval-source-failed`.
        """

    def close(self) -> None: ...


def open_source(name: str, settings: "EvalSourceSettings") -> Source:
    """Makes no connection, and loads no HTTP library, until the first fetch."""
    return _HttpSource(name, settings)


class _HttpSource:
    def __init__(self, name: str, settings: "EvalSourceSettings") -> None:
        from livegate.evals.sources.remote import Remote

        self._remote = Remote(name, settings)
        self._fetch = importlib.import_module(f"{__name__}.{settings.kind}").fetch

    def fetch(self, run_id: str) -> Evidence:
        evidence: Evidence = self._fetch(self._remote, run_id)
        return evidence

    def close(self) -> None:
        self._remote.close()
