"""A stand-in for an eval service, on loopback, for the demo, tests and benchmarks."""

import json
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import unquote

_Answer = tuple[int, Mapping[str, str], bytes]
_NOT_FOUND: _Answer = 404, {}, b'{"error":{"code":"eval-run-not-found","message":"No such run."}}'


class EvalStandIn:
    """Answers `GET /v1/eval-runs/<id>`, and MLflow's `…?run_id=<id>`, with whatever was put there."""

    def __init__(self) -> None:
        self.delay = 0.0
        """Seconds to wait before each answer."""
        self.requests: list[str] = []
        self.authorization: str | None = None
        """The `Authorization` header of the latest request."""
        self._answers: dict[str, _Answer] = {}
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True)

    def put(self, run_id: str, body: dict[str, Any] | bytes) -> None:
        self._answers[run_id] = 200, {}, body if isinstance(body, bytes) else json.dumps(body).encode()

    def fail(self, run_id: str, status: int, headers: Mapping[str, str] | None = None) -> None:
        self._answers[run_id] = status, headers or {}, b"The stand-in was told to fail."

    def answer(self, path: str) -> _Answer:
        self.requests.append(path)
        if self.delay:
            time.sleep(self.delay)
        run_id = path.rpartition("?run_id=" if "?" in path else "/v1/eval-runs/")[2]
        return self._answers.get(unquote(run_id), _NOT_FOUND)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, standin: EvalStandIn) -> None:
        self.standin = standin
        self.connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", 0), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):  # A caller that timed out has hung up.
            super().handle()
        self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
        self.server.standin.authorization = self.headers["Authorization"]
        status, extra, body = self.server.standin.answer(self.path)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body)), **extra}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {status} -\r\n{head}\r\n".encode() + body)


def comparison_run(
    run_id: str,
    agent_id: str,
    version: str,
    *,
    pins_digest: str,
    baseline_version: str,
    baseline: Sequence[float],
    candidate: Sequence[float],
    status: str = "completed",
    project_id: str | None = None,
    completed_at: datetime | None = None,
) -> dict[str, Any]:
    """A run as Kindgi reports it, from each case's score in 0..1. Only a completed one has a result."""
    finished = (completed_at or datetime.now(UTC)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    project = {"projectId": project_id} if project_id else {}
    run: dict[str, Any] = {
        "runId": run_id,
        "tenantId": "00000000-0000-4000-8000-000000000001",
        "suiteId": "cases",
        "suiteVersion": "1.0.0",
        "kind": "judged",
        "status": status,
        "dryRun": False,
        "startedAt": finished,
        "agentRef": {"agentId": agent_id, "version": version},
        **project,
    }
    if status != "completed":
        return run
    n = len(candidate)
    before, after = (sum(baseline) / n, sum(candidate) / n) if n else (0.0, 0.0)
    summary = {
        "evalRunId": run_id,
        "status": "completed",
        "completedAt": finished,
        "suite": {"id": "cases", "version": "1.0.0"},
        "candidate": {"kind": "agent", "agentId": agent_id, "version": version, "pinsDigest": pins_digest},
        "baseline": {"kind": "version", "agentId": agent_id, "version": baseline_version, "via": "live"},
        "scope": project,
        "cases": n,
        **dict.fromkeys(("diverged", "refusedWrites", "errors", "stopped"), 0),
        "reads": "recorded",
        "repetitions": 1,
        "sampling": {"models": []},
        "metrics": {
            "weightedYesShare": _metric(before, after, n),
            "judgedCoverage": _metric(1.0, 1.0, n),
            "weightedPrecisionAtK": {**_metric(before, after, n), "k": 10},
        },
    }
    cases = [
        {
            "caseId": f"case-{number:03}",
            "runIds": [],
            "baseline": _score(old),
            "candidate": [_score(new)],
            "diverged": False,
            "refusedWrites": 0,
            "noContext": False,
            "approvalSkipped": False,
        }
        for number, (old, new) in enumerate(zip(baseline, candidate, strict=True), 1)
    ]
    return {**run, "completedAt": finished, "result": {"summary": summary, "perCase": cases}}


def _metric(before: float, after: float, n: int) -> dict[str, Any]:
    support = dict.fromkeys(("n", "weight", "baselineN", "baselineWeight"), n)
    return {"baseline": before, "candidate": after, "delta": after - before, "direction": "higher", **support}


def _score(share: float) -> dict[str, Any]:
    weights = {"yesWeight": float(share), "totalWeight": 1}
    return {**weights, "items": 1, "judgedItems": 1, "topK": weights}
