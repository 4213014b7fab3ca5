"""A switch for the reviews that start by themselves. It is on for the repositories that there are."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0001", None


def upgrade() -> None:
    op.add_column(
        "brakeline_repositories", sa.Column("reviews", sa.Boolean, nullable=False, server_default=sa.true())
    )
