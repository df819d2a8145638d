"""The first schema."""

import sqlalchemy as sa
from alembic import op

from livegate.store.migrations.types import KEY, NUMBER, TIME

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "events",
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("number", NUMBER, autoincrement=False, nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("actor", sa.Text(), nullable=True),
        sa.Column("project_id", KEY, nullable=True),
        sa.Column("audience", KEY, nullable=True),
        sa.Column("item_kind", sa.Text(), nullable=True),
        sa.Column("item_id", KEY, nullable=True),
        sa.Column("subject_id", KEY, nullable=True),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", name="pk_events"),
    )
    op.create_index("ix_events_tenant_id_created_at_number", "events", ["tenant_id", "created_at", "number"])
    rare = sa.text(
        "type NOT IN ('promotion.queued', 'promotion.promoted', "
        "'promotion.pending-approval', 'approval.requested')"
    )
    op.create_index(
        "ix_events_rare", "events", ["tenant_id", "type", "number"], postgresql_where=rare, sqlite_where=rare
    )
    op.create_index(
        "ix_events_tombstones",
        "events",
        ["tenant_id", "item_id"],
        postgresql_where=sa.text("type IN ('version.unregistered', 'version.reinstated')"),
        sqlite_where=sa.text("type IN ('version.unregistered', 'version.reinstated')"),
    )
    op.create_table(
        "heartbeats",
        sa.Column("name", KEY, nullable=False),
        sa.Column("seen_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_heartbeats"),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("digest", KEY, nullable=False),
        sa.Column("request_digest", sa.Text(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=True),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_idempotency_keys"),
    )
    op.create_index("ix_idempotency_keys_created_at", "idempotency_keys", ["created_at"])
    op.create_table(
        "rechecks",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("agent_key", NUMBER, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_rechecks"),
    )
    op.create_table(
        "runs",
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("answer", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
    )
    op.create_index("ix_runs_created_at", "runs", ["created_at"])
    op.create_table(
        "slack_messages",
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("approval_id", KEY, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("ts", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "approval_id", name="pk_slack_messages"),
    )
    op.create_table(
        "tenants",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("slug", KEY, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_tenants"),
        sa.UniqueConstraint("id", name="uq_tenants_id"),
        sa.UniqueConstraint("slug", name="uq_tenants_slug"),
    )
    op.create_table(
        "approval_webhooks",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("reviewers", sa.Text(), nullable=False),
        sa.Column("salt", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("revoked_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_approval_webhooks_tenant_id"),
        sa.PrimaryKeyConstraint("number", name="pk_approval_webhooks"),
        sa.UniqueConstraint("id", name="uq_approval_webhooks_id"),
    )
    op.create_index("ix_approval_webhooks_tenant_id", "approval_webhooks", ["tenant_id"])
    op.create_table(
        "event_counters",
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("last", NUMBER, nullable=False),
        sa.Column("listeners", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_event_counters_tenant_id"),
        sa.PrimaryKeyConstraint("tenant_id", name="pk_event_counters"),
    )
    op.create_table(
        "listeners",
        sa.Column("key", NUMBER, autoincrement=True, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("events", sa.Text(), nullable=False),
        sa.Column("project_id", KEY, nullable=True),
        sa.Column("cursor", NUMBER, nullable=False),
        sa.Column("outages", sa.Integer(), nullable=False),
        sa.Column("paused_until", TIME, nullable=True),
        sa.Column("busy_until", TIME, nullable=True),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("removed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_listeners_tenant_id"),
        sa.PrimaryKeyConstraint("key", name="pk_listeners"),
    )
    op.create_index("ix_listeners_tenant_id", "listeners", ["tenant_id"])
    op.create_table(
        "orgs",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("slug", KEY, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_orgs_tenant_id"),
        sa.PrimaryKeyConstraint("number", name="pk_orgs"),
        sa.UniqueConstraint("id", name="uq_orgs_id"),
        sa.UniqueConstraint("tenant_id", "slug", name="uq_orgs_tenant_id_slug"),
    )
    op.create_table(
        "principals",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("email", sa.Text(), nullable=True),
        sa.Column("handle", KEY, nullable=True),
        sa.Column("aliases", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("is_admin", sa.Boolean(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("unregistered_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_principals_tenant_id"),
        sa.PrimaryKeyConstraint("number", name="pk_principals"),
        sa.UniqueConstraint("id", name="uq_principals_id"),
        sa.UniqueConstraint("tenant_id", "kind", "handle", name="uq_principals_tenant_id_kind_handle"),
    )
    op.create_table(
        "tallies",
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("through", NUMBER, nullable=False),
        sa.Column("counts", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_tallies_tenant_id"),
        sa.PrimaryKeyConstraint("tenant_id", name="pk_tallies"),
    )
    op.create_table(
        "deliveries",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("listener_key", NUMBER, nullable=False),
        sa.Column("event_number", NUMBER, nullable=True),
        sa.Column("event_type", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("due_at", TIME, nullable=True),
        sa.Column("leased", sa.Boolean(), nullable=False),
        sa.Column("give_up_at", TIME, nullable=True),
        sa.Column("finished_at", TIME, nullable=True),
        sa.Column("last_attempt_at", TIME, nullable=True),
        sa.Column("last_response_status", sa.Integer(), nullable=True),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["listener_key"], ["listeners.key"], name="fk_deliveries_listener_key"),
        sa.PrimaryKeyConstraint("number", name="pk_deliveries"),
        sa.UniqueConstraint("id", name="uq_deliveries_id"),
    )
    op.create_index(
        "ix_deliveries_due",
        "deliveries",
        ["listener_key", "due_at", "number"],
        postgresql_where=sa.text("due_at IS NOT NULL"),
        sqlite_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "ix_deliveries_finished_at",
        "deliveries",
        ["finished_at"],
        postgresql_where=sa.text("finished_at IS NOT NULL"),
        sqlite_where=sa.text("finished_at IS NOT NULL"),
    )
    op.create_index(
        "ix_deliveries_give_up_at",
        "deliveries",
        ["give_up_at"],
        postgresql_where=sa.text("give_up_at IS NOT NULL"),
        sqlite_where=sa.text("give_up_at IS NOT NULL"),
    )
    op.create_index("ix_deliveries_listener_key_number", "deliveries", ["listener_key", "number"])
    op.create_index(
        "ix_deliveries_listener_key_status_number", "deliveries", ["listener_key", "status", "number"]
    )
    op.create_table(
        "projects",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("org_id", KEY, nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("slug", KEY, nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("is_default", sa.Boolean(), nullable=False),
        sa.Column("serves", sa.Text(), nullable=False),
        sa.Column("order_parent", KEY, nullable=True),
        sa.Column("order_position", sa.Integer(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["org_id"], ["orgs.id"], name="fk_projects_org_id"),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_projects_tenant_id"),
        sa.PrimaryKeyConstraint("number", name="pk_projects"),
        sa.UniqueConstraint("id", name="uq_projects_id"),
    )
    op.create_index(
        "ix_projects_default",
        "projects",
        ["tenant_id"],
        unique=True,
        postgresql_where=sa.text("is_default"),
        sqlite_where=sa.text("is_default"),
    )
    op.create_index(
        "ix_projects_ordered",
        "projects",
        ["tenant_id"],
        postgresql_where=sa.text("order_parent IS NOT NULL"),
        sqlite_where=sa.text("order_parent IS NOT NULL"),
    )
    op.create_index("ix_projects_tenant_id_slug", "projects", ["tenant_id", "slug"])
    op.create_table(
        "reviewers",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("user_id", KEY, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("display_name", sa.Text(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("deactivated_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_reviewers_tenant_id"),
        sa.ForeignKeyConstraint(["user_id"], ["principals.id"], name="fk_reviewers_user_id"),
        sa.PrimaryKeyConstraint("number", name="pk_reviewers"),
        sa.UniqueConstraint("id", name="uq_reviewers_id"),
        sa.UniqueConstraint("user_id", name="uq_reviewers_user_id"),
    )
    op.create_index("ix_reviewers_tenant_id", "reviewers", ["tenant_id"])
    op.create_table(
        "slack_links",
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("slack_user_id", KEY, nullable=False),
        sa.Column("user_id", KEY, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["principals.id"], name="fk_slack_links_user_id"),
        sa.PrimaryKeyConstraint("tenant_id", "slack_user_id", name="pk_slack_links"),
    )
    op.create_table(
        "slack_workspaces",
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("listener_key", NUMBER, nullable=False),
        sa.Column("team_id", sa.Text(), nullable=False),
        sa.Column("team_name", sa.Text(), nullable=False),
        sa.Column("sealed_token", sa.Text(), nullable=False),
        sa.Column("sealed_signing_secret", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["listener_key"], ["listeners.key"], name="fk_slack_workspaces_listener_key"),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_slack_workspaces_tenant_id"),
        sa.PrimaryKeyConstraint("tenant_id", name="pk_slack_workspaces"),
    )
    op.create_table(
        "webhook_endpoints",
        sa.Column("listener_key", NUMBER, autoincrement=False, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("sealed_url", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("salt", sa.Text(), nullable=False),
        sa.Column("old_salt", sa.Text(), nullable=True),
        sa.Column("old_salt_until", TIME, nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(
            ["listener_key"], ["listeners.key"], name="fk_webhook_endpoints_listener_key"
        ),
        sa.PrimaryKeyConstraint("listener_key", name="pk_webhook_endpoints"),
        sa.UniqueConstraint("id", name="uq_webhook_endpoints_id"),
    )
    op.create_index("ix_webhook_endpoints_tenant_id", "webhook_endpoints", ["tenant_id"])
    op.create_table(
        "deployments",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("pack_id", KEY, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("carried_from", KEY, nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("retired_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_deployments_project_id"),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_deployments_tenant_id"),
        sa.PrimaryKeyConstraint("number", name="pk_deployments"),
        sa.UniqueConstraint("id", name="uq_deployments_id"),
    )
    op.create_index(
        "ix_deployments_active",
        "deployments",
        ["project_id", "pack_id"],
        postgresql_where=sa.text("retired_at IS NULL"),
        sqlite_where=sa.text("retired_at IS NULL"),
    )
    op.create_index("ix_deployments_tenant_id_number", "deployments", ["tenant_id", "number"])
    op.create_table(
        "eval_runs",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("agent_id", KEY, nullable=False),
        sa.Column("version", KEY, nullable=False),
        sa.Column("evidence", sa.Text(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_eval_runs_project_id"),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_eval_runs_tenant_id"),
        sa.PrimaryKeyConstraint("number", name="pk_eval_runs"),
        sa.UniqueConstraint("id", name="uq_eval_runs_id"),
    )
    op.create_index(
        "ix_eval_runs_tenant_id_agent_id_version", "eval_runs", ["tenant_id", "agent_id", "version"]
    )
    op.create_table(
        "items",
        sa.Column("key", NUMBER, autoincrement=True, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("kind", KEY, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("home", sa.Text(), nullable=False),
        sa.Column("org_id", KEY, nullable=True),
        sa.Column("project_id", KEY, nullable=True),
        sa.Column("agent_key", NUMBER, nullable=True),
        sa.Column("head", KEY, nullable=True),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["agent_key"], ["items.key"], name="fk_items_agent_key"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_items_project_id"),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_items_tenant_id"),
        sa.PrimaryKeyConstraint("key", name="pk_items"),
        sa.UniqueConstraint("tenant_id", "kind", "id", name="uq_items_tenant_id_kind_id"),
    )
    op.create_index("ix_items_agent_key", "items", ["agent_key"])
    op.create_index("ix_items_project_id", "items", ["project_id"])
    op.create_table(
        "memberships",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("principal_id", KEY, nullable=False),
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("joined_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["principal_id"], ["principals.id"], name="fk_memberships_principal_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_memberships_project_id"),
        sa.PrimaryKeyConstraint("number", name="pk_memberships"),
        sa.UniqueConstraint("principal_id", "project_id", name="uq_memberships_principal_id_project_id"),
    )
    op.create_index("ix_memberships_project_id", "memberships", ["project_id"])
    op.create_table(
        "slack_channels",
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_slack_channels_project_id"),
        sa.PrimaryKeyConstraint("tenant_id", "project_id", name="pk_slack_channels"),
    )
    op.create_table(
        "tokens",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("principal_id", KEY, nullable=False),
        sa.Column("digest", KEY, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("project_id", KEY, nullable=True),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("expires_at", TIME, nullable=True),
        sa.Column("revoked_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["principal_id"], ["principals.id"], name="fk_tokens_principal_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_tokens_project_id"),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="fk_tokens_tenant_id"),
        sa.PrimaryKeyConstraint("number", name="pk_tokens"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
        sa.UniqueConstraint("id", name="uq_tokens_id"),
    )
    op.create_index("ix_tokens_principal_id", "tokens", ["principal_id"])
    op.create_index("ix_tokens_tenant_id", "tokens", ["tenant_id"])
    op.create_table(
        "conversations",
        sa.Column("agent_key", NUMBER, nullable=False),
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("version", KEY, nullable=False),
        sa.Column("bound_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["agent_key"], ["items.key"], name="fk_conversations_agent_key"),
        sa.PrimaryKeyConstraint("agent_key", "project_id", "id", name="pk_conversations"),
    )
    op.create_table(
        "eval_cases",
        sa.Column("run_id", KEY, nullable=False),
        sa.Column("side", KEY, nullable=False),
        sa.Column("agent_id", KEY, nullable=False),
        sa.Column("version", KEY, nullable=False),
        sa.Column("results", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["eval_runs.id"], name="fk_eval_cases_run_id"),
        sa.PrimaryKeyConstraint("run_id", "side", name="pk_eval_cases"),
    )
    op.create_index("ix_eval_cases_agent_id_version", "eval_cases", ["agent_id", "version"])
    op.create_table(
        "eval_uploads",
        sa.Column("run_id", KEY, nullable=False),
        sa.Column("uploaded_by", sa.Text(), nullable=False),
        sa.Column("status", KEY, nullable=False),
        sa.Column("suite_id", KEY, nullable=True),
        sa.Column("stated", sa.Text(), nullable=False),
        sa.Column("baseline_run_id", KEY, nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["eval_runs.id"], name="fk_eval_uploads_run_id"),
        sa.PrimaryKeyConstraint("run_id", name="pk_eval_uploads"),
    )
    op.create_table(
        "pin_changes",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("item_key", NUMBER, nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("project_id", KEY, nullable=True),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("from_version", sa.Text(), nullable=True),
        sa.Column("to_version", sa.Text(), nullable=True),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["item_key"], ["items.key"], name="fk_pin_changes_item_key"),
        sa.PrimaryKeyConstraint("number", name="pk_pin_changes"),
        sa.UniqueConstraint("id", name="uq_pin_changes_id"),
    )
    op.create_index("ix_pin_changes_item_key_number", "pin_changes", ["item_key", "number"])
    op.create_table(
        "promotions",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("agent_key", NUMBER, nullable=False),
        sa.Column("agent_id", KEY, nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("from_version", sa.Text(), nullable=True),
        sa.Column("to_version", sa.Text(), nullable=True),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("status", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("eval_run_id", sa.Text(), nullable=True),
        sa.Column("on_behalf_of", sa.Text(), nullable=True),
        sa.Column("joined_by", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("expected_version", sa.Text(), nullable=True),
        sa.Column("token_project", sa.Text(), nullable=True),
        sa.Column("policy", sa.Text(), nullable=True),
        sa.Column("measured_against", sa.Text(), nullable=True),
        sa.Column("checks", sa.Text(), nullable=False),
        sa.Column("evidence", sa.Text(), nullable=True),
        sa.Column("approval_rule", sa.Text(), nullable=True),
        sa.Column("approval_id", KEY, nullable=True),
        sa.Column("expires_at", TIME, nullable=True),
        sa.Column("approvers", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=True),
        sa.Column("moved", sa.Boolean(), nullable=False),
        sa.Column("resolved_at", TIME, nullable=True),
        sa.Column("place", KEY, nullable=False),
        sa.Column("project_id", KEY, nullable=True),
        sa.ForeignKeyConstraint(["agent_key"], ["items.key"], name="fk_promotions_agent_key"),
        sa.PrimaryKeyConstraint("number", name="pk_promotions"),
        sa.UniqueConstraint("id", name="uq_promotions_id"),
    )
    op.create_index(
        "ix_promotions_agent_key_number_project_id", "promotions", ["agent_key", "number", "project_id"]
    )
    op.create_index(
        "ix_promotions_open",
        "promotions",
        ["agent_key", "place"],
        postgresql_where=sa.text("resolved_at IS NULL"),
        sqlite_where=sa.text("resolved_at IS NULL"),
    )
    op.create_index(
        "ix_promotions_open_by",
        "promotions",
        ["requested_by"],
        postgresql_where=sa.text("resolved_at IS NULL"),
        sqlite_where=sa.text("resolved_at IS NULL"),
    )
    op.create_index(
        "ix_promotions_open_in_order",
        "promotions",
        ["tenant_id", "number"],
        postgresql_where=sa.text("resolved_at IS NULL"),
        sqlite_where=sa.text("resolved_at IS NULL"),
    )
    op.create_index("ix_promotions_created_at", "promotions", ["created_at"])
    op.create_index("ix_promotions_project_id_number", "promotions", ["project_id", "number"])
    op.create_index("ix_promotions_status_number_tenant_id", "promotions", ["status", "number", "tenant_id"])
    op.create_index("ix_promotions_place_number", "promotions", ["place", "number"])
    op.create_index("ix_promotions_tenant_id_number", "promotions", ["tenant_id", "number"])
    op.create_index(
        "ix_promotions_waiting",
        "promotions",
        ["expires_at"],
        postgresql_where=sa.text("status = 'pending-approval'"),
        sqlite_where=sa.text("status = 'pending-approval'"),
    )
    op.create_table(
        "served_tools",
        sa.Column("tool_key", NUMBER, nullable=False),
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("version", KEY, nullable=False),
        sa.Column("org_id", KEY, nullable=True),
        sa.Column("deployment", NUMBER, nullable=True),
        sa.ForeignKeyConstraint(["deployment"], ["deployments.number"], name="fk_served_tools_deployment"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_served_tools_project_id"),
        sa.ForeignKeyConstraint(["tool_key"], ["items.key"], name="fk_served_tools_tool_key"),
        sa.PrimaryKeyConstraint("tool_key", "project_id", "version", name="pk_served_tools"),
    )
    op.create_index("ix_served_tools_project_id", "served_tools", ["project_id"])
    op.create_table(
        "shipments",
        sa.Column("deployment", NUMBER, nullable=False),
        sa.Column("item_key", NUMBER, nullable=False),
        sa.Column("version", KEY, nullable=False),
        sa.Column("versions_then", sa.Integer(), nullable=False),
        sa.Column("code_artifact_ref", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["deployment"], ["deployments.number"], name="fk_shipments_deployment"),
        sa.ForeignKeyConstraint(["item_key"], ["items.key"], name="fk_shipments_item_key"),
        sa.PrimaryKeyConstraint("deployment", "item_key", "version", name="pk_shipments"),
    )
    op.create_index("ix_shipments_item_key", "shipments", ["item_key"])
    op.create_table(
        "sign_ins",
        sa.Column("digest", KEY, nullable=False),
        sa.Column("token_id", KEY, nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"], name="fk_sign_ins_token_id"),
        sa.PrimaryKeyConstraint("digest", name="pk_sign_ins"),
    )
    op.create_index("ix_sign_ins_expires_at", "sign_ins", ["expires_at"])
    op.create_table(
        "slots",
        sa.Column("place", KEY, nullable=False),
        sa.Column("item_key", NUMBER, nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("org_id", KEY, nullable=True),
        sa.Column("project_id", KEY, nullable=True),
        sa.Column("position", KEY, nullable=False),
        sa.Column("trail", KEY, nullable=False),
        sa.Column("version", KEY, nullable=True),
        sa.Column("stack", sa.Text(), nullable=False),
        sa.Column("change_id", KEY, nullable=True),
        sa.Column("set_at", TIME, nullable=True),
        sa.Column("landed", NUMBER, nullable=False),
        sa.Column("reverted", NUMBER, nullable=False),
        sa.Column("rolled_back", sa.Text(), nullable=False),
        sa.Column("served", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["item_key"], ["items.key"], name="fk_slots_item_key"),
        sa.PrimaryKeyConstraint("place", name="pk_slots"),
    )
    op.create_index("ix_slots_item_key_position", "slots", ["item_key", "position"])
    op.create_index("ix_slots_item_key_project_id", "slots", ["item_key", "project_id"])
    op.create_index("ix_slots_item_key_trail", "slots", ["item_key", "trail"])
    op.create_index("ix_slots_item_key_version", "slots", ["item_key", "version"])
    op.create_table(
        "uses",
        sa.Column("used_key", NUMBER, nullable=False),
        sa.Column("used_version", KEY, nullable=False),
        sa.Column("user_key", NUMBER, nullable=False),
        sa.ForeignKeyConstraint(["used_key"], ["items.key"], name="fk_uses_used_key"),
        sa.ForeignKeyConstraint(["user_key"], ["items.key"], name="fk_uses_user_key"),
        sa.PrimaryKeyConstraint("used_key", "used_version", "user_key", name="pk_uses"),
    )
    op.create_table(
        "versions",
        sa.Column("item_key", NUMBER, nullable=False),
        sa.Column("version", KEY, nullable=False),
        sa.Column("ordinal", sa.Integer(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("content_digest", sa.Text(), nullable=False),
        sa.Column("pins", sa.Text(), nullable=False),
        sa.Column("pins_digest", sa.Text(), nullable=False),
        sa.Column("steps", sa.Text(), nullable=False),
        sa.Column("subgraph_tools", sa.Text(), nullable=False),
        sa.Column("deployed", sa.Boolean(), nullable=False),
        sa.Column("recalled", sa.Boolean(), nullable=False),
        sa.Column("derived_from", sa.Text(), nullable=True),
        sa.Column("renumbered_to", sa.Text(), nullable=True),
        sa.Column("published_by", sa.Text(), nullable=False),
        sa.Column("published_at", TIME, nullable=False),
        sa.Column("unregistered_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["item_key"], ["items.key"], name="fk_versions_item_key"),
        sa.PrimaryKeyConstraint("item_key", "version", name="pk_versions"),
    )
    op.create_index("ix_versions_item_key_ordinal", "versions", ["item_key", "ordinal"], unique=True)
    op.create_table(
        "approvals",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("tenant_id", KEY, nullable=False),
        sa.Column("promotion_id", KEY, nullable=False),
        sa.Column("agent_key", NUMBER, nullable=False),
        sa.Column("project_id", KEY, nullable=True),
        sa.Column("required_role", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.Column("decided_at", TIME, nullable=True),
        sa.Column("escalated_from", KEY, nullable=True),
        sa.Column("escalated_to", KEY, nullable=True),
        sa.Column("remind_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["promotion_id"], ["promotions.id"], name="fk_approvals_promotion_id"),
        sa.PrimaryKeyConstraint("number", name="pk_approvals"),
        sa.UniqueConstraint("id", name="uq_approvals_id"),
    )
    op.create_index("ix_approvals_promotion_id", "approvals", ["promotion_id"])
    op.create_index(
        "ix_approvals_remind_at",
        "approvals",
        ["remind_at"],
        postgresql_where=sa.text("remind_at IS NOT NULL"),
        sqlite_where=sa.text("remind_at IS NOT NULL"),
    )
    op.create_index("ix_approvals_project_id", "approvals", ["project_id"])
    op.create_index("ix_approvals_required_role", "approvals", ["required_role"])
    op.create_index("ix_approvals_tenant_id_number", "approvals", ["tenant_id", "number"])
    op.create_index("ix_approvals_tenant_id_status_number", "approvals", ["tenant_id", "status", "number"])
    op.create_table(
        "jobs",
        sa.Column("number", NUMBER, autoincrement=False, nullable=False),
        sa.Column("agent_key", NUMBER, nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("due_at", TIME, nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("run_id", sa.Text(), nullable=True),
        sa.Column("fetches", sa.Integer(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("evidence", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["number"], ["promotions.number"], name="fk_jobs_number"),
        sa.PrimaryKeyConstraint("number", name="pk_jobs"),
    )
    op.create_index("ix_jobs_agent_key", "jobs", ["agent_key"])
    op.create_index("ix_jobs_stage_due_at", "jobs", ["stage", "due_at"])
    op.create_table(
        "decisions",
        sa.Column("number", NUMBER, autoincrement=True, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("approval_id", KEY, nullable=False),
        sa.Column("user_id", KEY, nullable=False),
        sa.Column("reviewer_id", KEY, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("decision", sa.Text(), nullable=False),
        sa.Column("rationale", sa.Text(), nullable=True),
        sa.Column("via", sa.Text(), nullable=False),
        sa.Column("decided_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["approval_id"], ["approvals.id"], name="fk_decisions_approval_id"),
        sa.ForeignKeyConstraint(["user_id"], ["principals.id"], name="fk_decisions_user_id"),
        sa.PrimaryKeyConstraint("number", name="pk_decisions"),
    )
    op.create_index("ix_decisions_approval_id", "decisions", ["approval_id"])
    op.create_index("ix_decisions_user_id", "decisions", ["user_id"])
