"""Registered repositories."""

import sqlalchemy as sa

metadata = sa.MetaData()

repositories = sa.Table(
    "brakeline_repositories",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("location", sa.Text, nullable=False),
    sa.Column("credential", sa.Text),
    sa.Column("require_sandbox", sa.Boolean, nullable=False),
    sa.Column("priority", sa.Integer, nullable=False),
    sa.Column("frequency", sa.Text, nullable=False),
    sa.Column("groups", sa.JSON, nullable=False),
    sa.Column("excludes", sa.JSON, nullable=False),
    sa.Column("enabled", sa.Boolean, nullable=False),
    sa.Column("scanned_at", sa.Double),
    sa.Column("reviews", sa.Boolean, nullable=False, server_default=sa.true()),
    sa.CheckConstraint(
        "frequency IN ('daily', 'weekly', 'monthly', 'on-demand')", name="brakeline_repositories_frequency"
    ),
)
