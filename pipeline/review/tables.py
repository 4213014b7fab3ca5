"""What reviews keep.

A job's rows in `reviews` and `model_calls` are deleted with it, by cascade. No other row goes with a
pruned job: `heads` is what stops a failed head from being picked up again, `pulls` orders late deliveries,
and a dismissal outlives the review that it was made in. The polling round forgets old `deliveries`.
"""

import sqlalchemy as sa

from brakeline.plugins import JOB_ID

metadata = sa.MetaData()

reviews = sa.Table(
    "brakeline_reviews",
    metadata,
    sa.Column("job_id", sa.Text, sa.ForeignKey(JOB_ID, ondelete="CASCADE"), primary_key=True),
    sa.Column("head", sa.Text, nullable=False),
    sa.Column("change", sa.LargeBinary),  # null until the diff has been read
)

model_calls = sa.Table(
    "brakeline_model_calls",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("job_id", sa.Text, sa.ForeignKey(JOB_ID, ondelete="CASCADE"), nullable=False),
    sa.Column("question", sa.Text, nullable=False),  # a hash of what was asked
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("prompt_tokens", sa.Integer, nullable=False),
    sa.Column("reply_tokens", sa.Integer, nullable=False),
    sa.Column("reply", sa.Text),  # JSON; while it is null, the counts are what was reserved
    sa.Index("brakeline_model_calls_of_job", "job_id", "question"),
)

dismissals = sa.Table(
    "brakeline_dismissals",
    metadata,
    sa.Column("repo", sa.Text, primary_key=True),
    sa.Column("finding", sa.Text, primary_key=True),
    sa.Column("dismissed_at", sa.Double, nullable=False),
)

pulls = sa.Table(
    "brakeline_pulls",
    metadata,
    sa.Column("slug", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("head", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False),  # by GitHub's clock
    sa.CheckConstraint("state IN ('open', 'draft', 'closed', 'merged')", name="brakeline_pulls_state"),
)

heads = sa.Table(
    "brakeline_heads",
    metadata,
    sa.Column("slug", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("head", sa.Text, primary_key=True),
    sa.Column("job_id", sa.Text, nullable=False),  # no foreign key: the row outlives the job
)

deliveries = sa.Table(
    "brakeline_deliveries",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("received_at", sa.Double, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Index("brakeline_deliveries_oldest", "received_at"),
)
