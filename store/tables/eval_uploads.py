"""What an upload holds beyond the evidence that the gate reads."""

from sqlalchemy import Index, Table

from livegate.store.columns import Json, Key, metadata, optional, required

eval_uploads = Table(
    "eval_uploads",
    metadata,
    required("run_id", Key, "eval_runs.id", primary_key=True),
    required("uploaded_by"),
    required("status", Key),
    optional("suite_id", Key),
    # The upload's body without its cases.
    required("stated", Json()),
    # The run whose cases `baseline: "live"` reused.
    optional("baseline_run_id", Key),
)

# Each version's results in a run that completed, as the JSON of `core.results.Results`. It is kept as text
# so that encoding and decoding it, which take a second at the limit, happen outside any transaction.
eval_cases = Table(
    "eval_cases",
    metadata,
    required("run_id", Key, "eval_runs.id", primary_key=True),
    required("side", Key, primary_key=True),
    required("agent_id", Key),
    required("version", Key),
    required("results"),
    Index(None, "agent_id", "version"),
)
