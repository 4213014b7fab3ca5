"""The scan's cache, and the history of scans."""

import sqlalchemy as sa

metadata = sa.MetaData()

fingerprints = sa.Table(
    "brakeline_fingerprints",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("used_at", sa.Double, nullable=False),
    # Last, so that SQLite reads the other columns without paging through it.
    sa.Column("data", sa.LargeBinary, nullable=False),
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
    sa.Column("location", sa.Text),  # a name may later stand for another repository
    sa.Column("head", sa.Text),  # the commit that a work tree had checked out
    sa.Column("asked", sa.Text),  # what set it apart from the repository's own scan
    sa.Index("brakeline_scans_newest", "repo", "scanned_at"),
)

known_copies = sa.Table(
    "brakeline_known_copies",
    metadata,
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("marks", sa.JSON, nullable=False),  # of the high-impact groups in its last scan
)
