"""`livegate check`: the gate's checks on result files, with no server."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from livegate.cli import eval_options as options
from livegate.cli.verdict import markdown, print_verdict
from livegate.config.documents import load_document
from livegate.core.errors import LivegateError
from livegate.core.evidence import AgentVersion, Evidence
from livegate.core.gate import Verdict, evaluate_results
from livegate.core.policy import PolicySpec, parse_spec
from livegate.core.policy_text import describe_approval
from livegate.core.results import Results, summarize, tally
from livegate.evals.files import ResultFiles, read_files, without_gc
from livegate.evals.uploads import stated_evidence
from livegate.wire.evals import RunFacts
from livegate.wire.verdicts import VerdictReply

REFUSED = 3
LISTED_CASES = 1000

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
AsMarkdown = Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")]


@without_gc()
def check(
    policy: Annotated[Path, typer.Option(metavar="FILE", help="The gate policy, in YAML, TOML or JSON.")],
    candidate: options.Candidate,
    baseline: options.Baseline = None,
    candidate_label: options.CandidateLabel = None,
    baseline_label: options.BaselineLabel = None,
    id_column: options.IdColumn = None,
    score_column: options.ScoreColumns = None,
    finished_at: options.FinishedAt = None,
    suite: options.SuiteName = None,
    class_weights: options.ClassWeights = None,
    replay: options.Replay = None,
    as_json: AsJson = False,
    as_markdown: AsMarkdown = False,
) -> None:
    """Judge result files against a policy file, with no server. Exits 0 if they pass, and 3 if not."""
    require_one_format(as_json, as_markdown)
    files = options.result_files(
        candidate, baseline, candidate_label, baseline_label, id_column, score_column
    )
    facts = options.run_facts(finished_at, suite, class_weights, replay)
    spec = load_policy(policy)
    evidence = summarize(*load_results(files, facts), listed=LISTED_CASES)
    verdict = evaluate_results(spec, evidence, now=datetime.now(UTC))
    reply = VerdictReply.model_validate(
        {
            "passed": verdict.passed,
            "checks": verdict.checks,
            "approval": verdict.approval,
            "evidence": evidence,
        }
    )
    if as_json:
        typer.echo(reply.encode())
    elif as_markdown:
        typer.echo(markdown(_headline(verdict), reply.checks, reply.evidence).encode(), nl=False)
    else:
        print_verdict(_headline(verdict), reply.checks, reply.evidence)
    if not verdict.passed:
        raise typer.Exit(REFUSED)


def require_one_format(as_json: bool, as_markdown: bool) -> None:
    if as_json and as_markdown:
        raise typer.BadParameter("choose it or --json, not both.", param_hint="--markdown")


def load_policy(path: Path) -> PolicySpec:
    """A file that holds a policy's rules, alone or as the `spec` of a whole policy."""
    document = load_document(path)
    try:
        if isinstance(document, dict) and "spec" in document:
            # A rule that slipped out from under `spec` would otherwise go unchecked.
            beside = {key: value for key, value in document.items() if key not in _POLICY_KEYS}
            if beside:
                raise LivegateError(
                    "validation-failed", f"{next(iter(beside))!r} belongs under 'spec', or is mistyped"
                )
            return parse_spec(document["spec"], at="/spec")
        return parse_spec(document)
    except LivegateError as error:
        raise LivegateError(error.code, f"{path}: {error.message}", **error.details) from error


_POLICY_KEYS = {"id", "version", "agentId", "scope", "description", "spec", "createdAt", "unregisteredAt"}


def load_results(files: ResultFiles, facts: RunFacts) -> tuple[Evidence, Results, Results | None]:
    """The arguments of `summarize`, as the server would have them from an upload of these files."""
    if files.live_baseline:
        raise typer.BadParameter(
            "only a server has the live version's cases; use `promote --check`.", param_hint="--baseline"
        )
    read = read_files(files)
    stated = replace(
        stated_evidence(files.candidate.name.encode(errors="replace").decode(), read.status, facts),
        completed_at=facts.completed_at or read.finished_at,
        baseline=None if read.baseline is None else (AgentVersion(None, None),),
    )
    return stated, tally(read.candidate), None if read.baseline is None else tally(read.baseline)


def _headline(verdict: Verdict) -> str:
    failed, total = sum(not check.passed for check in verdict.checks), len(verdict.checks)
    if failed:
        return f"Refused: {failed} of {total} checks failed."
    then = f" {describe_approval(verdict.approval)}" if verdict.approval else ""
    return f"Passed: {total} of {total} checks.{then}"
