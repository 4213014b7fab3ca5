"""A protected task's message and planned retries, and facts about the installation."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    bound = sa.CheckConstraint("retries <= 10000", name="brakeline_retry_bound")
    columns: list[sa.Column[Any]] = [
        sa.Column("retries", sa.Integer, bound, nullable=False, server_default="0"),
        sa.Column("sending", sa.Text),
        sa.Column("message", sa.Text),
        sa.Column("held_until", sa.Double),
        sa.Column("tell_at", sa.Double),
    ]
    for column in columns:
        op.add_column("brakeline_jobs", column)
    untold = sa.text("tell_at IS NOT NULL")
    op.create_index(
        "brakeline_jobs_untold", "brakeline_jobs", ["tell_at"], sqlite_where=untold, postgresql_where=untold
    )
    op.create_table(
        "brakeline_facts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("noted_at", sa.Double, nullable=False),
    )
