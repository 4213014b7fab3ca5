"""Alerts, and the figures that outlive pruned jobs."""

import sqlalchemy as sa

from brakeline.ledger.tables import metadata

alerts = sa.Table(
    "brakeline_alerts",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),  # what a digest counts it under
    sa.Column("raised_at", sa.Double, nullable=False),
    sa.Column("standing", sa.Boolean, nullable=False),  # its condition still holds, so it is not raised again
    sa.Column("posted_at", sa.Double),  # when the jobs that send it were made
    sa.Column("in_digest", sa.Boolean, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("page", sa.Text, nullable=False),  # the dashboard's path for it
    sa.Column("cause", sa.Text, nullable=False),
    sa.Index("brakeline_alerts_of_kind", "kind", "raised_at"),
    sa.Index("brakeline_alerts_posted", "posted_at", "raised_at"),
)

# What the jobs table no longer shows, since the job was pruned or retried. It keeps counters from falling.
tallies = sa.Table(
    "brakeline_tallies",
    metadata,
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, primary_key=True),
    sa.Column("endings", sa.BigInteger, nullable=False),
    sa.Column("retries", sa.BigInteger, nullable=False),
)

scans = sa.Table(
    "brakeline_scans",
    metadata,
    sa.Column("repo", sa.Text, primary_key=True),
    sa.Column("job_id", sa.Text, primary_key=True),  # no foreign key: the figures outlive the report
    sa.Column("scanned_at", sa.Double, nullable=False),
    sa.Column("scope", sa.Text, nullable=False),  # the same for scans whose figures can be compared
    sa.Column("commit", sa.Text),
    sa.Column("files", sa.Integer, nullable=False),
    sa.Column("lines", sa.Integer, nullable=False),
    sa.Column("duplicated_lines", sa.Integer, nullable=False),
    sa.Index("brakeline_scans_newest", "repo", "scanned_at"),
)

known_copies = sa.Table(
    "brakeline_known_copies",
    metadata,
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("marks", sa.JSON, nullable=False),  # of the high-impact groups in its last scan
)
