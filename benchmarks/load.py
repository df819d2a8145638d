"""HTTP load from wrk, and what processes use."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

_SCRIPT = """
local requests, sent, salt = {{{requests}}}, 0, "{salt}"
wrong = 0
local threads = {{}}
function setup(thread) table.insert(threads, thread) end
function request()
  sent = sent + 1
  local next = requests[sent % #requests + 1]
  return wrk.format(next[1], next[2], nil, next[3] and next[3]:gsub("UNIQUE", salt .. sent) or nil)
end
function response(status) if status ~= {status} then wrong = wrong + 1 end end
function done(summary, latency)
  local e = summary.errors
  local failed = threads[1]:get("wrong") + e.connect + e.read + e.write + e.timeout
  local rate = summary.requests / summary.duration * 1e6
  print(string.format("\\n[%f, %f, %d]", rate, latency:percentile(50) / 1000, failed))
end
"""


class Load(NamedTuple):
    per_second: float
    median_ms: float


def wrk(
    url: str, requests: list[tuple[str, ...]], *, status: int, callers: int, seconds: int, token: str = ""
) -> Load:
    """Sends (method, path[, body]) in turn, with a new `UNIQUE` in each. Every answer must be `status`."""
    table = ",\n".join("{" + ", ".join(map(json.dumps, request)) + "}" for request in requests)
    headers = [
        "-H",
        "Content-Type: application/json",
        *(["-H", f"Authorization: Bearer {token}"] if token else []),
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(_SCRIPT.format(requests=table, status=status, salt=os.urandom(4).hex()))
        script.flush()
        command = [
            "wrk",
            "-t1",
            f"-c{callers}",
            f"-d{seconds}s",
            "--timeout",
            "20s",
            "-s",
            script.name,
            *headers,
            url,
        ]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    rate, median, failed = json.loads(output.splitlines()[-1])
    assert not failed, f"{failed} requests to {url} failed or did not get {status}"
    return Load(rate, median)


def family(pid: int) -> list[int]:
    """A process and all of its descendants."""
    children = (
        child
        for task in Path(f"/proc/{pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    )
    return [pid, *(each for child in children for each in family(int(child)))]


def megabytes(pid: int) -> float:
    """The proportional set size of a process and its descendants, which counts shared pages once."""
    lines = (
        line for each in family(pid) for line in Path(f"/proc/{each}/smaps_rollup").read_text().splitlines()
    )
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def cpu_seconds(pid: int) -> float:
    stats = (Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in family(pid))
    return sum(sum(map(int, fields[11:15])) for fields in stats) / os.sysconf("SC_CLK_TCK")
