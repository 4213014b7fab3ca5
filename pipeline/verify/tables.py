"""The sweep's tables. None holds a count of strikes: those are read from the receipts."""

import sqlalchemy as sa

from brakeline.plugins import JOB_ID

metadata = sa.MetaData()

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")

items = sa.Table(
    "brakeline_items",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("board", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("repo", sa.Text, nullable=False),  # no foreign key: a removed repository is a refusal
    sa.Column("commit", sa.Text, nullable=False),
    sa.Column("machine", sa.Text),  # where a local repository was last seen
    sa.Column("series", sa.Integer, nullable=False),  # goes up at each release or new commit
    sa.Column("done_at", sa.Double, nullable=False),
    sa.Column("verified_at", sa.Double),
    sa.Column("announced_at", sa.Double),  # when giving up on this series was announced
    sa.Index("brakeline_items_key", "board", "key", unique=True),
)

checks = sa.Table(
    "brakeline_checks",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("job_id", sa.Text, sa.ForeignKey(JOB_ID, ondelete="CASCADE"), nullable=False),
    sa.Column("item_id", _SERIAL, sa.ForeignKey("brakeline_items.id", ondelete="CASCADE"), nullable=False),
    sa.Column("series", sa.Integer, nullable=False),
    sa.Column("commit", sa.Text, nullable=False),
    sa.Column("steps", sa.JSON),  # written as they run, so that a crash keeps those before it
    sa.Index("brakeline_checks_job", "job_id", unique=True),
    sa.Index("brakeline_checks_of_item", "item_id", "series", "job_id"),
)

sweeps = sa.Table(
    "brakeline_sweeps",
    metadata,
    sa.Column("board", sa.Text, primary_key=True),
    sa.Column("last_at", sa.Double, nullable=False),
    sa.Column("every", sa.Integer, nullable=False),  # as the round had it; whoever reads this may differ
    sa.Column("condition", sa.Text, nullable=False),
    sa.Column("counts", sa.JSON, nullable=False),
)
