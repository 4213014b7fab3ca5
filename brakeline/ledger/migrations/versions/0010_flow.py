"""Schedules, partitions, rates, signals, undo, the results of earlier phases, and a job's trace."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def _index_jobs(name: str, columns: str, where: str) -> None:
    only = sa.text(where)
    op.create_index(
        f"brakeline_jobs_{name}", "brakeline_jobs", columns.split(), sqlite_where=only, postgresql_where=only
    )


def upgrade() -> None:
    columns: list[sa.Column[Any]] = [
        sa.Column("partition_key", sa.Text, nullable=False, server_default=""),
        sa.Column("turn", sa.Double),
        sa.Column("start_by", sa.Double),
        sa.Column("scheduled_for", sa.Double),
        sa.Column("awaited", sa.Text),
        sa.Column("to_undo", sa.Text, nullable=False, server_default=""),
        sa.Column("results", sa.Text, nullable=False, server_default=""),
        sa.Column("trace", sa.Text),
    ]
    for column in columns:
        op.add_column("brakeline_jobs", column)
    op.add_column("brakeline_workers", sa.Column("schedules", sa.Text))
    unsent = "status = 'queued' AND lane IS NULL"
    _index_jobs("next", "pipeline priority partition_key due_at position", unsent)
    _index_jobs("in_line", "pipeline partition_key turn position", "partition_key <> '' AND ended_at IS NULL")
    _index_jobs("sent", "pipeline priority partition_key", "lane IS NOT NULL")
    _index_jobs("urgent", "priority", "lane IS NOT NULL AND priority > 0")
    _index_jobs("unstarted", "start_by", "start_by IS NOT NULL AND step = 1 AND status = 'queued'")
    op.create_table(
        "brakeline_starts",
        sa.Column("pipeline", sa.Text, nullable=False),
        sa.Column("partition_key", sa.Text, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("lease", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("pipeline", "partition_key", "until", "lease"),
    )
    op.create_index("brakeline_starts_until", "brakeline_starts", ["until"])
    op.create_table(
        "brakeline_signals",
        sa.Column(
            "job_id", sa.Text, sa.ForeignKey("brakeline_jobs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("data", sa.Text, nullable=False),
        sa.Column("sent_at", sa.Double, nullable=False),
    )
    op.create_table(
        "brakeline_schedules",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("definition", sa.Text, nullable=False),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("next_at", sa.Double, nullable=False),
        sa.Column("owed", sa.Text, nullable=False),
        sa.Column("last_job", sa.Text),
        sa.Column("history", sa.Text, nullable=False),
    )
