"""The options of every command that reads result files, and the values that they make."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from livegate.evals.files import ResultFiles
from livegate.wire.evals import RunFacts

_FILES = "Reading result files"
_FACTS = "Facts about the run"

Candidate = Annotated[
    Path,
    typer.Option(
        "--candidate",
        metavar="FILE",
        help="The new version's results: promptfoo, Inspect, JUnit XML, CSV or JSONL.",
    ),
]
Baseline = Annotated[
    str | None,
    typer.Option("--baseline", metavar="FILE", help="The results to compare with; may be the same file."),
]
CandidateLabel = Annotated[
    str | None,
    typer.Option(
        "--candidate-label",
        help="Which version is the candidate, in a file with several.",
        rich_help_panel=_FILES,
    ),
]
BaselineLabel = Annotated[
    str | None,
    typer.Option(
        "--baseline-label",
        help="Which version is the baseline, in a file with several.",
        rich_help_panel=_FILES,
    ),
]
IdColumn = Annotated[
    str | None,
    typer.Option(
        "--id-column", help="The column, variable or property that names a case.", rich_help_panel=_FILES
    ),
]
ScoreColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--score-column", help="Read only this column of a table; repeatable.", rich_help_panel=_FILES
    ),
]
FinishedAt = Annotated[
    str | None,
    typer.Option(
        "--finished-at",
        metavar="TIME",
        help="When the run finished, with a zone, if its file does not say: 2027-03-01T12:00Z.",
        rich_help_panel=_FACTS,
    ),
]
SuiteName = Annotated[
    str | None,
    typer.Option("--suite", metavar="ID[@VERSION]", help="The suite that was run.", rich_help_panel=_FACTS),
]
ClassWeights = Annotated[
    str | None,
    typer.Option(
        "--class-weights", help="restricted-only if only experts' judgments count.", rich_help_panel=_FACTS
    ),
]
Replay = Annotated[
    list[str] | None,
    typer.Option(
        "--replay",
        metavar="NAME=N",
        help="A count: diverged, refusedWrites or stopped; repeatable.",
        rich_help_panel=_FACTS,
    ),
]


def result_files(
    candidate: Path,
    baseline: str | None,
    candidate_label: str | None = None,
    baseline_label: str | None = None,
    id_column: str | None = None,
    score_columns: list[str] | None = None,
) -> ResultFiles:
    """`--baseline live` is the live version's stored cases; a file of that name is `./live`."""
    live = baseline == "live"
    if live and baseline_label:
        raise typer.BadParameter(
            "it picks a version in a file, and --baseline live reads none.", param_hint="--baseline-label"
        )
    path = None if baseline is None or live else Path(baseline)
    return ResultFiles(candidate, path, candidate_label, baseline_label, id_column, score_columns or (), live)


def run_facts(
    finished_at: str | None = None,
    suite: str | None = None,
    class_weights: str | None = None,
    replay: list[str] | None = None,
    *,
    pins_digest: str | None = None,
) -> RunFacts:
    try:
        completed_at = None if finished_at is None else datetime.fromisoformat(finished_at)
    except ValueError:
        raise typer.BadParameter("write it like 2027-03-01T12:00Z.", param_hint="--finished-at") from None
    name, _, version = suite.rpartition("@") if suite and "@" in suite[1:] else (suite, "", None)
    counts = [count.partition("=") for count in replay or ()]
    try:
        return RunFacts.model_validate(
            {
                "completedAt": completed_at,
                "suite": None if suite is None else {"id": name, "version": version},
                "classWeights": class_weights,
                "replay": {key: int(n) if n.isdecimal() and len(n) < 20 else n for key, _, n in counts}
                or None,
                "pinsDigest": pins_digest,
            }
        )
    except ValidationError as error:
        field, *inner = error.errors()[0]["loc"]
        option = {"completedAt": "finished-at", "classWeights": "class-weights"}.get(str(field), field)
        problem = ": ".join([*map(str, inner), error.errors()[0]["msg"]])
        raise typer.BadParameter(problem, param_hint=f"--{option}") from None
