import sqlalchemy as sa

from brakeline import plugins

metadata = sa.MetaData()

readings = sa.Table(
    "brakeline_disk_readings",
    metadata,
    # The cascade makes a reading go when its job is pruned.
    sa.Column("job_id", sa.Text, sa.ForeignKey(plugins.JOB_ID, ondelete="CASCADE"), primary_key=True),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("percent", sa.Integer, nullable=False),
)


def record(job_id: str, path: str, percent: int) -> None:
    with plugins.transaction() as tx:
        tx.execute(readings.delete().where(readings.c.job_id == job_id))  # a phase may run twice
        tx.execute(readings.insert().values(job_id=job_id, path=path, percent=percent))


def fullest() -> list[tuple[str, int]]:
    query = sa.select(readings.c.path, sa.func.max(readings.c.percent)).group_by(readings.c.path)
    with plugins.reading() as tx:
        return [(path, percent) for path, percent in tx.execute(query)]
