"""Time and peak memory of `livegate check`, from start to exit: python -m benchmarks.check"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

POLICY = """
metrics:
  - {name: passRate, minCandidate: 0.5, maxDrop: 0.5, confidence: 0.95}
  - {name: score, maxDrop: 0.5, confidence: 0.95}
  - {name: latency_ms, maxRise: 500}
"""


def table(path: Path, cases: int) -> Path:
    rng = random.Random(path.name)
    with path.open("w") as file:
        file.write("case_id,question,passed,score,latency_ms\n")
        for n in rng.sample(range(cases), cases):
            passed = "pass" if rng.random() < 0.8 else "fail"
            file.write(
                f"case-{n},Where is order {n}?,{passed},{rng.random():.6f},{rng.uniform(200, 900):.1f}\n"
            )
    return path


def zip_bomb(path: Path) -> Path:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("header.json", "w") as member,
    ):
        for _ in range(400):
            member.write(bytes(1 << 20))
    return path


def xml_bomb(path: Path) -> Path:
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    path.write_text(f'<!DOCTYPE t [<!ENTITY e0 "ha">{entities}]><testsuite>&e9;</testsuite>')
    return path


def run(policy: Path, candidate: Path, baseline: Path, code: int) -> tuple[float, float]:
    command = [Path(sys.executable).with_name("livegate"), "check", "--policy", policy]
    command += ["--candidate", candidate, "--baseline", baseline]
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == code, f"{candidate.name} exited {child.returncode}"
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        policy = folder / "policy.yaml"
        policy.write_text(POLICY)
        small = table(folder / "new.csv", 100), table(folder / "old.csv", 100)
        inputs = {
            "100 cases a side": (*small, 0),
            "100,000 cases a side": (table(folder / "a.csv", 100_000), table(folder / "b.csv", 100_000), 0),
            "A zip bomb, refused": (zip_bomb(folder / "bomb.eval"), small[1], 1),
            "An XML bomb, refused": (xml_bomb(folder / "bomb.xml"), small[1], 1),
        }
        for title, given in inputs.items():
            seconds, megabytes = zip(*(run(policy, *given) for _ in range(3)), strict=True)
            print(f"{title}: {statistics.median(seconds):.2f} s, {max(megabytes):.0f} MB")


if __name__ == "__main__":
    main()
