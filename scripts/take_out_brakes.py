"""Takes out each brake in turn, in a scratch copy, and shows that the drill or a test goes red.

.venv/bin/python scripts/take_out_brakes.py [NAME...]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Removal(NamedTuple):
    path: str
    old: str
    new: str
    guard: str
    """A drill's name, or a test's id."""


BRAKES = "brakeline/core/brakes.py"
RUNS = "tests/ledger/test_runs.py::"
WORKERS = "tests/faults/test_workers.py::"
REMOVALS = {
    "retry cap": Removal(BRAKES, "if attempt >= cap:", "if False:", "retry_cap"),
    "circuit breaker": Removal(BRAKES, "if attempt >= BREAKER:", "if False:", "circuit_breaker"),
    "original id": Removal(
        "brakeline/core/ids.py", "if not (found and", "if True or not (found and", "nested_id"
    ),
    "counting crashes": Removal(
        "brakeline/ledger/settling.py",
        '"attempt": job.attempt + 1,',
        '"attempt": job.attempt + (verdict.outcome != Outcome.CRASHED),',
        "killed_process",
    ),
    "time limit": Removal(
        "tasks/supervision/watchdog.py", "if run.age > run.timeout:", "if False:", "timeout"
    ),
    "max_waits": Removal(
        "brakeline/ledger/settling.py", "waits >= verdict.max_waits", "False", "endless_waiting"
    ),
    "re-sending": Removal("brakeline/maintenance/resender.py", "ledger.unpublish(lost)", "0", "lost_message"),
    "cancel": Removal(
        "tasks/supervision/watchdog.py", "if run.token in self.lost_tokens:", "if False:", "cancel"
    ),
    "three strikes": Removal(
        "pipeline/verify/ledger/strikes.py", "(count >= LIMIT,", "(count < 0,", "three_strikes"
    ),
    "counting refusals": Removal(
        "pipeline/verify/ledger/strikes.py",
        "receipts.c.outcome != Outcome.CANCELLED",
        "receipts.c.outcome.not_in([Outcome.CANCELLED, Outcome.REFUSED])",
        "three_strikes",
    ),
    "stepping over": Removal(
        "pipeline/verify/ledger/rounds.py",
        "in waiting if hold is None]",
        "in waiting[:1] if hold is None]",
        "held_item_stepped_over",
    ),
    "a task's original id": Removal(
        "tasks/protect/running.py", "is_attempt=is_new_spelling or", "is_attempt=False and", "task_sent_again"
    ),
    "a task's requeue": Removal(
        "tasks/protect/run.py",
        "self._requeue and not isinstance(error, exceptions.Reject)",
        "False",
        "task_killed_process",
    ),
    "planned retries": Removal(
        "brakeline/core/brakes.py",
        "used >= retried.times",
        "False",
        "declared_retries",
    ),
    "outage": Removal("brakeline/ledger/outages.py", "len(failed) < outage.after", "True", "outage"),
    "an outage's end": Removal(
        "brakeline/ledger/outages.py",
        " and row.now < row.since + row.give_up_after",
        "",
        "tests/ledger/test_outages.py::test_a_hold_is_given_up_so_that_every_job_ends",
    ),
    "lineage": Removal(
        "brakeline/ledger/generations.py",
        "job.generation > (_bound(job) or job.generation)",
        "False",
        "lineage",
    ),
    "rate": Removal(
        "brakeline/ledger/limits.py",
        "rate.starts - select",
        "1000 - select",
        "tests/ledger/test_flow.py::test_partitions_that_are_held_keep_no_other_waiting",
    ),
    "start_within": Removal(
        "brakeline/ledger/claims.py",
        "    ~rows.LATE,\n",
        "",
        "tests/ledger/test_flow.py::test_a_late_job_is_never_claimed_even_before_it_is_expired",
    ),
    "lease token": Removal(
        "brakeline/ledger/settling.py",
        'found.lease == bindparam("token")',
        '(found.lease == bindparam("token")) | (found.attempt > 0)',
        RUNS + "test_a_run_that_lost_its_lease_cannot_write",
    ),
    "stale message": Removal(
        "brakeline/ledger/claims.py",
        'jobs.c.version == bindparam("at_version")',
        'jobs.c.version >= bindparam("at_version")',
        RUNS + "test_a_stale_message_fails_its_claim",
    ),
    "limit": Removal(
        "brakeline/ledger/limits.py",
        "limit - running(",
        "1000 - running(",
        RUNS + "test_a_limit_is_enforced_in_the_claim_without_a_race",
    ),
    "reaping only after steady contact": Removal(
        "brakeline/maintenance/connectivity.py",
        "return self._last - self._since >= self._lease and",
        "return",
        "tests/tasks/test_connectivity.py",
    ),
    "expiry": Removal(
        "brakeline/maintenance/rescuer.py",
        "ledger.expire(group, expires)",
        "pass",
        WORKERS + "test_a_rolling_deploy_costs_no_attempt_and_a_job_whose_phase_is_gone_expires",
    ),
    "expiry despite a crashing worker": Removal(
        "brakeline/ledger/worker_registry.py",
        "> 1.5 * lease",
        "> 0",
        WORKERS + "test_a_worker_that_is_restarted_after_every_crash_does_not_keep_a_job_from_expiring",
    ),
    "a finished phase stays finished": Removal(
        "brakeline/execution.py",
        "and queries.has_finished(job.id, job.phase):",
        "and False:",
        WORKERS + "test_two_versions_with_their_phases_in_different_orders_cannot_pass_a_job_to_and_fro",
    ),
    "follow-ups have none": Removal(
        "brakeline/ledger/creation.py",
        "if job.follows else job.policy",
        "if False else job.policy",
        RUNS + "test_nothing_under_a_follow_up_has_one_of_its_own",
    ),
    "fan-out width": Removal(
        "brakeline/execution.py",
        "if len(given) > serialization.FAN_WIDTH:",
        "if given[serialization.FAN_WIDTH :] and given.clear():",
        "tests/tasks/test_fan_out.py::test_depth_and_width_have_limits",
    ),
    "restarts of `up`": Removal(
        "brakeline/cli/supervisor.py",
        "if self.deaths > RESTARTS:",
        "if False:",
        "tests/cli/test_serve.py::test_up_gives_up_on_a_part_that_keeps_dying",
    ),
}


def is_red(guard: str, copy: Path) -> bool:
    """Whether the guard itself failed. A copy that cannot even start proves nothing."""
    outside = {name: value for name, value in os.environ.items() if not name.startswith("BRAKELINE_")}
    options = {"cwd": copy, "capture_output": True, "text": True}
    options["env"] = outside | {"PYTHONPATH": str(copy), "BRAKELINE_HOME": str(copy / "home")}
    if guard.startswith("tests/"):
        done = subprocess.run([sys.executable, "-m", "pytest", "-x", "-q", guard], **options)
        return done.returncode == 1 and "1 failed" in done.stdout
    done = subprocess.run([sys.executable, "-m", "brakeline", "drill", "--json"], **options)
    results = json.loads(done.stdout) if done.returncode == 1 and done.stdout else []
    return any(result["name"] == guard and not result["engaged"] for result in results)


def main() -> int:
    unnoticed = 0
    for name in sys.argv[1:] or REMOVALS:
        removal = REMOVALS[name]
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")
            shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "downloads"))
            file = copy / removal.path
            file.write_text(file.read_text().replace(removal.old, removal.new))
            red = is_red(removal.guard, copy)
        unnoticed += not red
        print(f"without {name}: {removal.guard} {'goes red' if red else 'STAYS GREEN'}", flush=True)
    return 1 if unnoticed else 0


if __name__ == "__main__":
    sys.exit(main())
