"""How long commands take, from the shell's point of view, against `livegate up`.

python benchmarks/cli.py [RUNS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from livegate.client import Client
from livegate.config.folder import DataFolder

LIVEGATE = Path(sys.executable).with_name("livegate")
AGENT = "shop.helpdesk"


def timed(*words: str) -> float:
    started = time.perf_counter()
    subprocess.run([LIVEGATE, *words], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def report(name: str, seconds: list[float]) -> None:
    print(f"{name:<44} median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


def make_live(client: Client, version: str, segments: range) -> None:
    project = client.project_id("default")
    scopes = [client.scope(project, [("company", f"c{n}")]) for n in segments]
    for request in [client.promote(AGENT, version, scope, timeout=0) for scope in scopes]:
        assert client.wait(request).status == "promoted"


def measure(client: Client, runs: int) -> None:
    for version in ("1.0.0", "1.1.0"):
        client.request("POST", "/v1/agents", {"id": AGENT, "version": version})
    client.promote(AGENT, "1.0.0")
    for words in (["--help"], ["resolve", AGENT], ["status"], ["promote", AGENT, "1.0.0"]):
        report(f"livegate {' '.join(words)}", [timed(*words) for _ in range(runs)])
    make_live(client, "1.0.0", range(300))
    recalls = []
    for _ in range(runs):
        make_live(client, "1.1.0", range(40))
        recalls.append(timed("recall", AGENT, "1.1.0"))
        assert [each.version for each in client.live_versions(AGENT)] == ["1.0.0"] * 301
    report("livegate recall, 40 of 300 segments", recalls)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = DataFolder(Path(scratch) / "data")
        program = [LIVEGATE, "up", "--port", "0", "--data", folder.path]
        with subprocess.Popen(program, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                assert server.stdout
                server.stdout.readline()
                url, token = folder.read("url") or "", folder.read("token") or ""
                os.environ.update(LIVEGATE_URL=url, LIVEGATE_TOKEN=token)
                with Client(url, token) as client:
                    measure(client, int(sys.argv[1]) if sys.argv[1:] else 10)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
