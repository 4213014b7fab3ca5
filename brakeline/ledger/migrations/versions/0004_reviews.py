"""Reviews' diffs and model calls, dismissed findings, and what is known of GitHub's pull requests."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "brakeline_reviews",
        sa.Column(
            "job_id", sa.Text, sa.ForeignKey("brakeline_jobs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("head", sa.Text, nullable=False),
        sa.Column("change", sa.LargeBinary),
    )
    op.create_table(
        "brakeline_model_calls",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("job_id", sa.Text, sa.ForeignKey("brakeline_jobs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("question", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("prompt_tokens", sa.Integer, nullable=False),
        sa.Column("reply_tokens", sa.Integer, nullable=False),
        sa.Column("reply", sa.Text),
        sa.Index("brakeline_model_calls_of_job", "job_id", "question"),
    )
    op.create_table(
        "brakeline_dismissals",
        sa.Column("repo", sa.Text, primary_key=True),
        sa.Column("finding", sa.Text, primary_key=True),
        sa.Column("dismissed_at", sa.Double, nullable=False),
    )
    op.create_table(
        "brakeline_pulls",
        sa.Column("slug", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("head", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.CheckConstraint("state IN ('open', 'draft', 'closed', 'merged')", name="brakeline_pulls_state"),
    )
    op.create_table(
        "brakeline_heads",
        sa.Column("slug", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("head", sa.Text, primary_key=True),
        sa.Column("job_id", sa.Text, nullable=False),
    )
    op.create_table(
        "brakeline_deliveries",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Index("brakeline_deliveries_oldest", "received_at"),
    )
