"""The sweep's items, checks and heartbeat, and what each worker can do."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.add_column("brakeline_workers", sa.Column("abilities", sa.Text, nullable=False, server_default="{}"))
    op.create_table(
        "brakeline_items",
        sa.Column("id", serial, primary_key=True),
        sa.Column("board", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("machine", sa.Text),
        sa.Column("series", sa.Integer, nullable=False),
        sa.Column("done_at", sa.Double, nullable=False),
        sa.Column("verified_at", sa.Double),
        sa.Column("announced_at", sa.Double),
    )
    op.create_index("brakeline_items_key", "brakeline_items", ["board", "key"], unique=True)
    op.create_table(
        "brakeline_checks",
        sa.Column("id", serial, primary_key=True),
        sa.Column("job_id", sa.Text, sa.ForeignKey("brakeline_jobs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("item_id", serial, sa.ForeignKey("brakeline_items.id", ondelete="CASCADE"), nullable=False),
        sa.Column("series", sa.Integer, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("steps", sa.JSON),
    )
    op.create_index("brakeline_checks_job", "brakeline_checks", ["job_id"], unique=True)
    op.create_index("brakeline_checks_of_item", "brakeline_checks", ["item_id", "series", "job_id"])
    op.create_table(
        "brakeline_sweeps",
        sa.Column("board", sa.Text, primary_key=True),
        sa.Column("last_at", sa.Double, nullable=False),
        sa.Column("every", sa.Integer, nullable=False),
        sa.Column("condition", sa.Text, nullable=False),
        sa.Column("counts", sa.JSON, nullable=False),
    )
    is_setback = sa.text("outcome NOT IN ('running', 'ok', 'deferred')")
    op.create_index(
        "brakeline_receipts_setbacks",
        "brakeline_receipts",
        ["job_id", "outcome", "finished_at"],
        sqlite_where=is_setback,
        postgresql_where=is_setback,
    )
