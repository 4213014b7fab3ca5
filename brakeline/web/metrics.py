"""Prometheus metrics. All are read from the ledger, so any one server speaks for the whole cluster."""

import logging
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from brakeline.api import browsing, demand, operations, stats
from brakeline.core.states import Status
from brakeline.errors import LedgerUnavailable
from brakeline.settings import loaded_plugins

log = logging.getLogger(__name__)


def _family(kind: Any, name: str, text: str, values: Mapping[Any, float] | float, labels: str = "") -> Metric:
    family = kind(f"brakeline_{name}", text, labels=labels.split())
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric([str(part) for part in (key if isinstance(key, tuple) else [key])], value)
    made: Metric = family
    return made


def _gauge(name: str, text: str, values: Mapping[Any, float] | float, labels: str = "") -> Metric:
    return _family(GaugeMetricFamily, name, text, values, labels)


def _seconds(moment: str | None) -> float:
    return datetime.fromisoformat(moment).timestamp() if moment else 0


def _jobs() -> Iterator[Metric]:
    counted, paused, last = stats.census(), browsing.pipeline_names(), stats.on_last_attempt()[0]
    # Zeros are spelt out, since `increase` cannot see the first step of a series that was absent.
    names = sorted({*paused, *counted.retries})
    jobs = {(name, state): counted.jobs[name, state] for name in names for state in Status}
    yield _gauge("jobs", "Jobs in the ledger, children too.", jobs, "pipeline status")
    endings = {(name, state): counted.endings[name, state] for name in names for state in stats.ENDINGS}
    yield _family(
        CounterMetricFamily, "jobs_ended", "Times that a job has ended.", endings, "pipeline status"
    )
    retries = {name: counted.retries[name] for name in names}
    yield _family(CounterMetricFamily, "retries", "Attempts after a job's first.", retries, "pipeline")
    retrying = {name: counted.retrying[name] for name in names}
    yield _gauge("jobs_retrying", "Live jobs that have had a retry.", retrying, "pipeline")
    last = {name: last.get(name, 0) for name in names}
    yield _gauge("jobs_on_last_attempt", "Retrying jobs that end if they fail again.", last, "pipeline")
    yield _gauge("pipeline_paused", "1 while it is paused.", paused, "pipeline")
    engaged = {name: each.at.timestamp() if each.at else 0 for name, each in stats.brakes().items()}
    yield _gauge("brake_last_engaged_timestamp_seconds", "When it last stopped something.", engaged, "brake")


def _demand() -> Iterator[Metric]:
    queues = demand.by_queue().items()
    ready = {queue: each.ready for queue, each in queues}
    yield _gauge("queue_ready_jobs", "Jobs that a new worker could start now.", ready, "queue")
    ages = {queue: each.oldest_seconds for queue, each in queues}
    yield _gauge("queue_oldest_ready_seconds", "How long the oldest ready job has been due.", ages, "queue")
    running = {queue: each.running for queue, each in queues}
    yield _gauge("queue_running_jobs", "Jobs that are in a slot.", running, "queue")


def _runs() -> Iterator[Metric]:
    runs = {(each["pipeline"], each["phase"], each["outcome"]): each for each in stats.recent_runs()}
    among, labels = f"among the newest {stats.RECENT_RUNS} runs of phases.", "pipeline phase outcome"
    yield _gauge("recent_runs", f"Runs, {among}", {key: each["runs"] for key, each in runs.items()}, labels)
    means = {key: each["seconds"] / each["runs"] for key, each in runs.items()}
    yield _gauge("recent_run_mean_seconds", f"The mean duration, {among}", means, labels)
    longest = {key: each["longest"] for key, each in runs.items()}
    yield _gauge("recent_run_max_seconds", f"The longest duration, {among}", longest, labels)


def _installation() -> Iterator[Metric]:
    status = operations.status()
    if status["broker_up"] is not None:
        yield _gauge("broker_up", "1 if this server reaches the broker.", status["broker_up"])
    lasting = [each for each in status["workers"] if not (each["one_shot"] or each["draining"])]
    yield _gauge("workers", "Live workers that take anyone's jobs.", len(lasting))
    yield _gauge(
        "worker_slots", "Phases that those can run at once.", sum(each["concurrency"] for each in lasting)
    )
    yield _gauge("workers_unhealthy", "Live workers that can run no phase.", len(status["unhealthy_workers"]))
    held = {(each["pipeline"], each["phase"]): _seconds(each["since"]) for each in status["held"]}
    yield _gauge(
        "outage_held_since_timestamp_seconds", "Phases that the outage brake holds.", held, "pipeline phase"
    )
    depths = {each["name"]: each["depth"] for each in status["queues"]}
    yield _gauge("queue_depth", "Jobs that are due and not running.", depths, "queue")
    unserved = dict.fromkeys(depths, 0)
    for each in status["unserved"]:
        unserved[each["queue"]] = unserved.get(each["queue"], 0) + each["due"]
    yield _gauge("queue_unserved_jobs", "Due jobs that no live worker serves.", unserved, "queue")
    waited = status["oldest_waiting"]["seconds"] if status["oldest_waiting"] else 0
    yield _gauge("oldest_waiting_seconds", "How long the oldest due job has been due.", waited)
    ticks = {each["name"]: _seconds(each["last_at"]) for each in status["periodic"]}
    yield _gauge("periodic_last_timestamp_seconds", "When it last had a round.", ticks, "entry")
    late = operations.overdue(status)
    overdue = {each["name"]: each["name"] in late for each in status["periodic"]}
    yield _gauge("periodic_overdue", "1 if it has missed its round.", overdue, "entry")
    for gauges in loaded_plugins().hooks("monitoring", "gauges"):
        try:
            yield from [_gauge(*each) for each in gauges()]
        except LedgerUnavailable:
            raise
        except Exception:  # the others are how a person would learn of trouble
            log.exception("the metrics of %s are left out", gauges.__module__)


class Cluster(Collector):
    def collect(self) -> list[Metric]:
        try:
            found = [*_jobs(), *_demand(), *_runs(), *_installation()]
        except LedgerUnavailable:
            found = []
        return [
            _gauge("ledger_up", "1 if the ledger answers. At 0 there is no other metric.", bool(found)),
            *found,
        ]
