"""Counts of shutdowns and of children's results, a worker's problem, and who is running a periodic round."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("brakeline_jobs", sa.Column("shutdowns", sa.Integer, nullable=False, server_default="0"))
    op.add_column("brakeline_jobs", sa.Column("result_bytes", sa.Integer, nullable=False, server_default="0"))
    op.add_column("brakeline_workers", sa.Column("problem", sa.Text))
    op.add_column("brakeline_ticks", sa.Column("worker", sa.Text))
    op.add_column("brakeline_ticks", sa.Column("tries", sa.Integer, nullable=False, server_default="0"))
