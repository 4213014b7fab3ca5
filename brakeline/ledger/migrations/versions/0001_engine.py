"""Jobs, receipts, workers, pipelines and ticks."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _partial_index(name: str, table: str, columns: list[str], where: str, unique: bool = False) -> None:
    op.create_index(
        name, table, columns, unique=unique, sqlite_where=sa.text(where), postgresql_where=sa.text(where)
    )


def upgrade() -> None:
    op.create_table(
        "brakeline_jobs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("pipeline", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("phase", sa.Text(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("cap", sa.Integer(), nullable=False),
        sa.Column("waits", sa.Integer(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("lane", sa.Text()),
        sa.Column("unserved_at", sa.Double()),
        sa.Column("lease", sa.Text()),
        sa.Column("lease_until", sa.Double()),
        sa.Column("owner", sa.Text()),
        sa.Column("machine", sa.Text()),
        sa.Column("root_id", sa.Text(), nullable=False),
        sa.Column("parent_id", sa.Text()),
        sa.Column("parent_step", sa.Integer()),
        sa.Column("position", sa.Integer()),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("follows", sa.Text()),
        sa.Column("rerun_of", sa.Text()),
        sa.Column("supersede_key", sa.Text()),
        sa.Column("progress_done", sa.Double()),
        sa.Column("progress_total", sa.Double()),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("fan", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("carry", sa.Text()),
        sa.Column("failures", sa.Text()),
        sa.Column("data", sa.Text()),
        sa.CheckConstraint(
            "(lease IS NULL) = (lease_until IS NULL) AND (status <> 'running' OR lease IS NOT NULL)",
            name="brakeline_running_is_leased",
        ),
        sa.CheckConstraint(
            "CASE WHEN status IN ('queued', 'running', 'waiting') THEN ended_at IS NULL AND reason IS NULL"
            " WHEN status = 'succeeded' THEN ended_at IS NOT NULL AND reason IS NULL"
            " WHEN status IN ('failed', 'cancelled') THEN ended_at IS NOT NULL AND reason IS NOT NULL"
            " ELSE false END",
            name="brakeline_end_states",
        ),
        sa.CheckConstraint("attempt BETWEEN 1 AND 5", name="brakeline_circuit_breaker"),
        sa.ForeignKeyConstraint(
            ["parent_id"],
            ["brakeline_jobs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    _partial_index(
        "brakeline_jobs_children", "brakeline_jobs", ["parent_id", "ended_at"], "parent_id IS NOT NULL"
    )
    _partial_index("brakeline_jobs_following", "brakeline_jobs", ["follows"], "follows IS NOT NULL")
    _partial_index("brakeline_jobs_keyed", "brakeline_jobs", ["supersede_key"], "supersede_key IS NOT NULL")
    _partial_index("brakeline_jobs_leased", "brakeline_jobs", ["pipeline"], "lease IS NOT NULL")
    _partial_index("brakeline_jobs_live", "brakeline_jobs", ["status", "pipeline"], "ended_at IS NULL")
    op.create_index("brakeline_jobs_newest", "brakeline_jobs", ["created_at"])
    _partial_index(
        "brakeline_jobs_unsent",
        "brakeline_jobs",
        ["pipeline", "due_at"],
        "status = 'queued' AND lane IS NULL",
    )
    op.create_table(
        "brakeline_pipelines",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "brakeline_ticks",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.Column("next_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "brakeline_workers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("one_shot", sa.Boolean(), nullable=False),
        sa.Column("draining", sa.Boolean(), nullable=False),
        sa.Column("concurrency", sa.Integer(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("alive_until", sa.Double(), nullable=False),
        sa.Column("serves", sa.Text(), nullable=False),
        sa.Column("lanes", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "brakeline_receipts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("phase", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("worker", sa.Text()),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double()),
        sa.Column("error", sa.Text()),
        sa.Column("traceback", sa.Text()),
        sa.Column("log", sa.Text()),
        sa.CheckConstraint(
            "outcome IN ('running', 'ok', 'deferred', 'error', 'timeout', 'crashed', 'refused', 'cancelled')"
            " AND (outcome = 'running') = (finished_at IS NULL)",
            name="brakeline_receipt_outcomes",
        ),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["brakeline_jobs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    _partial_index(
        "brakeline_one_open_receipt", "brakeline_receipts", ["job_id"], "finished_at IS NULL", unique=True
    )
    op.create_index("brakeline_receipts_of_job", "brakeline_receipts", ["job_id"])
