"""The worker that is elected to survey the backlog."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "brakeline_leader",
        sa.Column("duty", sa.Text, primary_key=True),
        sa.Column("worker", sa.Text, nullable=False),
        sa.Column("fitness", sa.Integer, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
    )
