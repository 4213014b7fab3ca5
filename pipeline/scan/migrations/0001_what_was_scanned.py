"""Which repository a scan read, and how. Earlier scans go to the one that has their name now."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0001", None


def upgrade() -> None:
    for name in ("location", "head", "asked"):
        op.add_column("brakeline_scans", sa.Column(name, sa.Text))
    op.execute(
        "UPDATE brakeline_scans SET location = coalesce("
        "(SELECT location FROM brakeline_repositories WHERE name = brakeline_scans.repo), '')"
    )
