"""Declared retries, groups of failures, lineage and the outage brake."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    columns: list[sa.Column[Any]] = [
        sa.Column("phase_retries", sa.Integer, nullable=False, server_default="0"),
        sa.Column("retrying_since", sa.Double),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("failure_group", sa.Text),
        sa.Column("made_by", sa.Text),
        sa.Column("lineage", sa.Text),
        sa.Column("generation", sa.Integer, nullable=False, server_default="1"),
    ]
    for column in columns:
        op.add_column("brakeline_jobs", column)
    failed = sa.text("status = 'failed' AND step > 0")
    op.create_index(
        "brakeline_jobs_failures",
        "brakeline_jobs",
        ["failure_group", "ended_at", "pipeline"],
        sqlite_where=failed,
        postgresql_where=failed,
    )
    op.create_table(
        "brakeline_outages",
        sa.Column("pipeline", sa.Text, primary_key=True),
        sa.Column("phase", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("failed", sa.Text, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("alert", sa.Boolean, nullable=False),
        sa.Column("probe_every", sa.Double, nullable=False),
        sa.Column("give_up_after", sa.Double, nullable=False),
        sa.Column("probe", sa.Text),
        sa.Column("probed_at", sa.Double, nullable=False),
        sa.Column("started", sa.Integer, nullable=False),
    )
