"""Uploaded eval runs."""

from sqlalchemy import Index, Table

from livegate.core.evidence import Evidence
from livegate.store.columns import Json, Key, UtcTime, metadata, optional, required, serial

eval_runs = Table(
    "eval_runs",
    metadata,
    serial(),
    required("id", Key, unique=True),
    required("tenant_id", Key, "tenants.id"),
    # Whoever can read this project can read the run.
    required("project_id", Key, "projects.id"),
    required("agent_id", Key),
    required("version", Key),
    # Null while the run is still going.
    optional("evidence", Json(Evidence)),
    required("created_at", UtcTime),
    Index(None, "tenant_id", "agent_id", "version"),
)
