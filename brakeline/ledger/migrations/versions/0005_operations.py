"""Alerts, tallies, the history of scans, and the indexes that the dashboard reads."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _index_jobs(name: str, columns: list[str], where: str) -> None:
    op.create_index(
        name, "brakeline_jobs", columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where)
    )


def upgrade() -> None:
    op.drop_index("brakeline_jobs_newest", "brakeline_jobs")
    _index_jobs("brakeline_jobs_newest", ["created_at", "id", "pipeline"], "step > 0")
    _index_jobs(
        "brakeline_jobs_ended",
        ["status", "pipeline", "attempt", "ended_at", "step"],
        "ended_at IS NOT NULL AND step > 0",
    )
    _index_jobs("brakeline_jobs_stopped", ["reason", "ended_at"], "reason IS NOT NULL")
    _index_jobs("brakeline_jobs_reruns", ["rerun_of"], "rerun_of IS NOT NULL")
    op.create_table(
        "brakeline_alerts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("raised_at", sa.Double, nullable=False),
        sa.Column("standing", sa.Boolean, nullable=False),
        sa.Column("posted_at", sa.Double),
        sa.Column("in_digest", sa.Boolean, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("page", sa.Text, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
    )
    op.create_index("brakeline_alerts_of_kind", "brakeline_alerts", ["kind", "raised_at"])
    op.create_index("brakeline_alerts_posted", "brakeline_alerts", ["posted_at", "raised_at"])
    op.create_table(
        "brakeline_tallies",
        sa.Column("pipeline", sa.Text, primary_key=True),
        sa.Column("status", sa.Text, primary_key=True),
        sa.Column("endings", sa.BigInteger, nullable=False),
        sa.Column("retries", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "brakeline_scans",
        sa.Column("repo", sa.Text, primary_key=True),
        sa.Column("job_id", sa.Text, primary_key=True),
        sa.Column("scanned_at", sa.Double, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("commit", sa.Text),
        sa.Column("files", sa.Integer, nullable=False),
        sa.Column("lines", sa.Integer, nullable=False),
        sa.Column("duplicated_lines", sa.Integer, nullable=False),
    )
    op.create_index("brakeline_scans_newest", "brakeline_scans", ["repo", "scanned_at"])
    op.create_table(
        "brakeline_known_copies",
        sa.Column("scope", sa.Text, primary_key=True),
        sa.Column("marks", sa.JSON, nullable=False),
    )
