"""The engine's tables. A test checks that the migrations give exactly these, and the plugins'.

Times are seconds since the epoch, by the database's clock. A column with a `key` is known by that in code.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    literal_column,
    text,
)

from brakeline.core.brakes import BREAKER, MOST_RETRIES
from brakeline.core.states import Outcome

metadata = MetaData()


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


jobs = Table(
    "brakeline_jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("pipeline", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    Column("phase", Text, nullable=False),  # the one that runs next, or where the job stopped
    Column("step", Integer, key="version", nullable=False),  # goes up at each move: older messages are stale
    Column("attempt", Integer, nullable=False),
    Column("cap", Integer, nullable=False),  # attempts allowed
    Column("waits", Integer, nullable=False),  # `Later` rounds in this attempt of this phase
    Column("shutdowns", Integer, nullable=False, server_default="0"),  # runs cut short at no cost
    Column(
        "retries",
        Integer,
        CheckConstraint(f"retries <= {MOST_RETRIES}", name="brakeline_retry_bound"),
        nullable=False,
        server_default="0",
    ),  # planned ones
    Column("result_bytes", Integer, nullable=False, server_default="0"),  # of this fan-out's children so far
    Column("priority", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("lane", Text, key="broker_queue"),  # where its message went; null while unpublished
    Column("unserved_at", Double),
    Column("lease", Text),  # outlives a cancel until the process has stopped, so `limit=` stays exact
    Column("lease_until", Double),
    Column("owner", Text),  # the temporary worker that alone may run it
    Column("machine", Text),  # the machine whose disk it needs
    Column("root_id", Text, nullable=False),
    Column("parent_id", Text, ForeignKey("brakeline_jobs.id")),
    Column("parent_step", Integer, key="parent_version"),
    Column("position", Integer),
    Column("depth", Integer, nullable=False),
    Column("follows", Text),  # the job whose ending started this tree
    Column("rerun_of", Text),
    Column("supersede_key", Text),
    Column("progress_done", Double),
    Column("progress_total", Double),
    Column("policy", Text, nullable=False),  # so that a process without the pipeline's code can apply it
    Column("fan", Text),  # the fan-out whose results are not gathered yet
    Column("error", Text),
    Column("payload", Text, nullable=False),
    Column("carry", Text),
    Column("failures", Text),
    Column("data", Text),  # what the last finished phase returned; at the end, the result
    Column("phase_retries", Integer, nullable=False, server_default="0"),
    Column("retrying_since", Double),  # the first of those
    Column("idempotency_key", Text),  # where that is not its id
    Column("failure_group", Text),  # of its last failure; empty once that is no longer open
    Column("made_by", Text),  # the job whose run submitted it
    Column("lineage", Text),  # the first job of that chain
    Column("generation", Integer, nullable=False, server_default="1"),
    Column("partition_key", Text, key="partition", nullable=False, server_default=""),
    Column("turn", Double),  # its place in its partition: when it was first due, or just before its parent
    Column("start_by", Double),
    Column("scheduled_for", Double),
    Column("awaited", Text),  # JSON: the name and deadline of each of this phase's waits for a signal
    Column("to_undo", Text, nullable=False, server_default=""),  # phases, each followed by a space
    Column("results", Text, nullable=False, server_default=""),  # members of a JSON object, each with a comma
    Column("trace", Text),  # JSON: the context that it was submitted in
    # A protected task's.
    Column("sending", Text),  # the token of its current message, which makes every other message stale
    Column("message", Text),
    Column("held_until", Double),  # a live worker has prefetched its message
    Column("tell_at", Double),  # when to tell Celery of an ending that it has not heard of
    CheckConstraint(f"attempt BETWEEN 1 AND {BREAKER}", name="brakeline_circuit_breaker"),
    CheckConstraint(
        "CASE WHEN status IN ('queued', 'running', 'waiting') THEN ended_at IS NULL AND reason IS NULL"
        " WHEN status = 'succeeded' THEN ended_at IS NOT NULL AND reason IS NULL"
        " WHEN status IN ('failed', 'cancelled') THEN ended_at IS NOT NULL AND reason IS NOT NULL"
        " ELSE false END",
        name="brakeline_end_states",
    ),
    CheckConstraint(
        "(lease IS NULL) = (lease_until IS NULL) AND (status <> 'running' OR lease IS NOT NULL)",
        name="brakeline_running_is_leased",
    ),
    _partial("brakeline_jobs_unsent", "pipeline", "due_at", where="status = 'queued' AND lane IS NULL"),
    _partial("brakeline_jobs_live", "status", "pipeline", where="ended_at IS NULL"),
    _partial("brakeline_jobs_leased", "pipeline", where="lease IS NOT NULL"),
    _partial("brakeline_jobs_children", "parent_id", "ended_at", where="parent_id IS NOT NULL"),
    _partial("brakeline_jobs_keyed", "supersede_key", where="supersede_key IS NOT NULL"),
    _partial("brakeline_jobs_following", "follows", where="follows IS NOT NULL"),
    _partial("brakeline_jobs_newest", "created_at", "id", "pipeline", where="step > 0"),
    _partial(
        "brakeline_jobs_ended",
        *("status", "pipeline", "attempt", "ended_at", "version"),
        where="ended_at IS NOT NULL AND step > 0",
    ),
    _partial("brakeline_jobs_stopped", "reason", "ended_at", where="reason IS NOT NULL"),
    _partial("brakeline_jobs_reruns", "rerun_of", where="rerun_of IS NOT NULL"),
    _partial(
        "brakeline_jobs_failures",
        "failure_group",
        "ended_at",
        "pipeline",
        where="status = 'failed' AND step > 0",
    ),
    _partial("brakeline_jobs_untold", "tell_at", where="tell_at IS NOT NULL"),
    _partial(
        "brakeline_jobs_next",
        *("pipeline", "priority", "partition", "due_at", "position"),
        where="status = 'queued' AND lane IS NULL",
    ),
    _partial(
        "brakeline_jobs_in_line",
        *("pipeline", "partition", "turn", "position"),
        where="partition_key <> '' AND ended_at IS NULL",
    ),
    _partial(
        "brakeline_jobs_sent",
        *("pipeline", "priority", "partition"),
        where="lane IS NOT NULL",
    ),
    _partial("brakeline_jobs_urgent", "priority", where="lane IS NOT NULL AND priority > 0"),
    _partial(
        "brakeline_jobs_unstarted",
        "start_by",
        where="start_by IS NOT NULL AND step = 1 AND status = 'queued'",
    ),
)

# A pruned job keeps a stripped row, at a version that no other job has.
PRUNED_VERSION = 0
KEPT = jobs.c.version > literal_column(str(PRUNED_VERSION))

JOB_ID = jobs.c.id

# Listed by what it is not, so that an outcome added later counts.
IS_SETBACK = text("outcome NOT IN ('running', 'ok', 'deferred')")

receipts = Table(
    "brakeline_receipts",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("job_id", Text, ForeignKey("brakeline_jobs.id"), nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("phase", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("worker", Text),
    Column("started_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("error", Text),
    Column("traceback", Text),
    Column("log", Text),
    CheckConstraint(
        f"outcome IN ({', '.join(repr(each.value) for each in Outcome)})"
        " AND (outcome = 'running') = (finished_at IS NULL)",
        name="brakeline_receipt_outcomes",
    ),
    Index("brakeline_receipts_of_job", "job_id"),
    _partial("brakeline_one_open_receipt", "job_id", where="finished_at IS NULL", unique=True),
    # Whoever counts failures reads this alone, and never the receipts' own rows, which hold their logs.
    _partial("brakeline_receipts_setbacks", "job_id", "outcome", "finished_at", where=IS_SETBACK.text),
)

workers = Table(
    "brakeline_workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("machine", Text, nullable=False),
    Column("one_shot", Boolean, key="temporary", nullable=False),
    Column("draining", Boolean, nullable=False),
    Column("concurrency", Integer, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("alive_until", Double, nullable=False),
    Column("serves", Text, nullable=False),  # JSON: pipeline name to its phases
    Column("lanes", Text, key="broker_queues", nullable=False),  # JSON: those that it reads
    Column(
        "abilities", Text, nullable=False, server_default="{}"
    ),  # JSON: what its pipelines found it can do
    Column("problem", Text),  # why it can run no phase
    Column("schedules", Text),  # JSON: pipeline name to the version of its schedules
)

pipelines = Table(
    "brakeline_pipelines",
    metadata,
    Column("name", Text, primary_key=True),
    Column("policy", Text, nullable=False),  # as the newest worker defines it
    Column("paused", Boolean, nullable=False),
)

ticks = Table(
    "brakeline_ticks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_at", Double, nullable=False),
    Column("next_at", Double, nullable=False),
    Column("worker", Text),  # who took the slot, until its round has finished; empty once that has failed
    Column("tries", Integer, nullable=False, server_default="0"),  # at this slot's round
)

leader = Table(
    "brakeline_leader",
    metadata,
    Column("duty", Text, primary_key=True),
    Column("worker", Text, nullable=False),
    Column("fitness", Integer, nullable=False),  # a fitter worker takes over at once
    Column("until", Double, nullable=False),
)

# A row for each phase that is failing, is held by the outage brake, or is coming back from a hold.
outages = Table(
    "brakeline_outages",
    metadata,
    Column("pipeline", Text, primary_key=True),
    Column("phase", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("since", Double, nullable=False),
    Column("failed", Text, nullable=False),  # JSON: the ids of the jobs that have failed it in a row
    Column("error", Text),
    Column("alert", Boolean, nullable=False),
    Column("probe_every", Double, nullable=False),
    Column("give_up_after", Double, nullable=False),
    Column("probe", Text),  # the job that last started under the hold
    Column("probed_at", Double, nullable=False),
    Column("started", Integer, nullable=False),  # runs since the hold lifted
)

# A row for each start that still counts against a rate: a partition's, or with none, the pipeline's.
starts = Table(
    "brakeline_starts",
    metadata,
    Column("pipeline", Text, primary_key=True),
    Column("partition_key", Text, key="partition", primary_key=True),
    Column("until", Double, primary_key=True),
    Column("lease", Text, primary_key=True),
    Index("brakeline_starts_until", "until"),
)

signals = Table(
    "brakeline_signals",
    metadata,
    Column("job_id", Text, ForeignKey("brakeline_jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("data", Text, nullable=False),
    Column("sent_at", Double, nullable=False),
)

schedules = Table(
    "brakeline_schedules",
    metadata,
    Column("name", Text, primary_key=True),
    Column("definition", Text, nullable=False),  # JSON
    Column("paused", Boolean, nullable=False),
    Column("next_at", Double, nullable=False),  # the first slot that has not been dealt with
    Column("owed", Text, nullable=False),  # JSON: slots to catch up on, one job at a time
    Column("last_job", Text),
    Column("history", Text, nullable=False),  # JSON: what became of the last slots
)

facts = Table(
    "brakeline_facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("noted_at", Double, nullable=False),
)

alerts = Table(
    "brakeline_alerts",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),  # what a digest counts it under
    Column("raised_at", Double, nullable=False),
    Column("standing", Boolean, nullable=False),  # its condition still holds, so it is not raised again
    Column("posted_at", Double),  # when the jobs that send it were made
    Column("in_digest", Boolean, nullable=False),
    Column("title", Text, nullable=False),
    Column("page", Text, nullable=False),  # the dashboard's path for it
    Column("cause", Text, nullable=False),
    Index("brakeline_alerts_of_kind", "kind", "raised_at"),
    Index("brakeline_alerts_posted", "posted_at", "raised_at"),
)

# What the jobs table no longer shows, since the job was pruned or retried. It keeps counters from falling.
pruned_counts = Table(
    "brakeline_tallies",
    metadata,
    Column("pipeline", Text, primary_key=True),
    Column("status", Text, primary_key=True),
    Column("endings", BigInteger, nullable=False),
    Column("retries", BigInteger, nullable=False),
)
