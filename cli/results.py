"""The options that turn result files into an upload."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from livegate.cli import eval_options as reading
from livegate.cli.session import Session
from livegate.core.checks import counted
from livegate.evals.files import ResultFiles
from livegate.wire.evals import EvalRunReply, EvalUpload, RunFacts
from livegate.wire.scopes import WireScope

EVIDENCE = "Evidence"


@dataclass(frozen=True)
class Results:
    candidate: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The version's results: promptfoo, Inspect, JUnit XML, CSV or JSONL.",
            rich_help_panel=EVIDENCE,
        ),
    ] = None
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The results to compare with, or `live` for the live version's stored ones.",
            rich_help_panel=EVIDENCE,
        ),
    ] = None
    baseline_version: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION", help="The version that the baseline's file measured.", rich_help_panel=EVIDENCE
        ),
    ] = None
    eval_project: Annotated[
        str | None,
        typer.Option(
            metavar="SLUG", help="Where the eval ran, if not in --project.", rich_help_panel=EVIDENCE
        ),
    ] = None
    candidate_label: reading.CandidateLabel = None
    baseline_label: reading.BaselineLabel = None
    id_column: reading.IdColumn = None
    score_column: reading.ScoreColumns = None
    finished_at: reading.FinishedAt = None
    suite: reading.SuiteName = None
    class_weights: reading.ClassWeights = None
    replay: reading.Replay = None

    def __post_init__(self) -> None:
        if self.candidate is None:
            for name in (name for name, value in vars(self).items() if value not in (None, [])):
                raise typer.BadParameter(
                    "it goes with --candidate FILE.", param_hint=f"--{name.replace('_', '-')}"
                )
        has_file = self.baseline not in (None, "live") or self.baseline_label is not None
        if has_file != (self.baseline_version is not None):
            problem = (
                "say which version the baseline measured." if has_file else "it goes with --baseline FILE."
            )
            raise typer.BadParameter(problem, param_hint="--baseline-version")

    def files(self) -> ResultFiles:
        assert self.candidate is not None
        return reading.result_files(
            self.candidate,
            self.baseline,
            self.candidate_label,
            self.baseline_label,
            self.id_column,
            self.score_column,
        )

    def facts(self) -> RunFacts:
        return reading.run_facts(self.finished_at, self.suite, self.class_weights, self.replay)

    def read(self, agent: str, version: str) -> EvalUpload | None:
        if self.candidate is None:
            return None
        from livegate.evals.uploads import upload_body

        return upload_body(
            agent, version, self.files(), baseline_version=self.baseline_version, facts=self.facts()
        )

    def upload(self, cli: Session, body: EvalUpload, scope: WireScope) -> EvalRunReply:
        body.project_id = cli.project_id(self.eval_project) or scope.project_id
        body.baseline_scope = scope if body.baseline == "live" else None
        run = cli.client.upload(body)
        cases = counted(run.evidence.cases or 0, "case") if run.evidence else "the results"
        cli.say(f"Uploaded {cases} from {self.candidate} as eval run {run.run_id}.")
        return run
