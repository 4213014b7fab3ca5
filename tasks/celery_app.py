"""Brakeline's Celery app: a guest that shares no name, queue or global with its host's."""

from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any

import kombu
from celery import Celery
from celery.app.log import Logging
from celery.backends.base import DisabledBackend
from celery.loaders.app import AppLoader

from brakeline import beat_schedule, broker_url
from brakeline.core.messages import HOUSEKEEPING_QUEUE
from brakeline.settings import Settings, require_broker, settings

PRIORITIES = range(10)
TICK = {"from_beat": True}


class _Connection(kombu.Connection):
    def ensure_connection(self, *args: Any, **options: Any) -> Any:
        # kombu backs off to 30 s, which would leave a worker idle long after the broker is back.
        return super().ensure_connection(*args, **{"interval_max": 2, **options})

    def maybe_switch_next(self) -> None:
        """Each try asks all the sentinels. Moving to the next URL would bring back the stock transport."""


class _Logging(Logging):
    def setup(self, loglevel: int | None = None, logfile: str | None = None, *_: Any, **__: Any) -> bool:
        from brakeline import logs

        logs.configure_once("debug" if loglevel == 10 else None, logfile)
        return True


class _Loader(AppLoader):
    def read_configuration(self, env: str = "") -> None:
        """None: CELERY_CONFIG_MODULE is meant for the host's app."""


class App(Celery):
    log_cls = _Logging

    def __init__(self, chosen: Settings) -> None:
        super().__init__("brakeline", set_as_current=False, loader=f"{__name__}:_Loader")
        self.settings = chosen
        self._url = (
            broker_url.parse(chosen.broker_url).for_kombu if chosen.broker_url else "filesystem://localhost"
        )
        self.conf.update(_configuration(chosen))
        # For workers and publishers. Flower knows Redis only under kombu's own transport.
        self.own_transport = _transport(chosen)
        self.amqp.Connection = _Connection

    def set_current(self) -> None:
        """Never, so that `shared_task` and `current_app` keep meaning the host's app."""

    # Celery lets CELERY_BROKER_URL and CELERY_RESULT_BACKEND overrule an app's own configuration.
    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(self._url, **options)

    connection_for_read = connection_for_write

    @cached_property
    def backend(self) -> Any:
        return DisabledBackend(app=self)

    @cached_property
    def Worker(self) -> Any:
        return self.subclass_with_self("brakeline.tasks.worker.main:Worker")


def _transport(chosen: Settings) -> str:
    if chosen.broker_url is None:
        return "brakeline.tasks.brokers.folder_transport:Transport"
    kind = "Sentinel" if broker_url.parse(chosen.broker_url).master_name else ""
    return f"brakeline.tasks.brokers.redis_transport:{kind}Transport"


def _broker(chosen: Settings) -> dict[str, Any]:
    if chosen.broker_url is None:
        folder = {"folder": str(chosen.home / "broker"), "polling_interval": 0.05}
        return {"broker_transport": _transport(chosen), "broker_transport_options": folder}
    url = broker_url.parse(chosen.broker_url)
    timeouts = {
        "socket_timeout": 2,
        "socket_connect_timeout": 2,
    }  # or a paused Redis blocks for ever
    sentinels = {"ssl": bool(url.tls), **url.tls, **url.sentinel_login, **timeouts, "retry": None}
    return {
        "broker_use_ssl": url.tls or False,
        "broker_transport_options": {
            **({"master_name": url.master_name, "sentinel_kwargs": sentinels} if url.master_name else {}),
            **timeouts,
            "socket_keepalive": True,
            "priority_steps": list(PRIORITIES),
            # The ledger sends again what is lost. Redis's own redelivery would add nothing, and its
            # `unacked` keys are shared with every other Celery app on the server.
            "ack_emulation": False,
        },
    }


def _configuration(chosen: Settings) -> dict[str, Any]:
    long_ago = datetime.fromtimestamp(0, UTC)  # so each entry ticks as beat starts
    return {
        **_broker(chosen),
        "accept_content": ["json"],
        "task_serializer": "json",
        "task_ignore_result": True,
        "task_acks_late": False,
        "task_default_queue": HOUSEKEEPING_QUEUE,
        "control_exchange": "brakeline",
        "event_exchange": "brakeline.events",
        "event_queue_prefix": "brakeline.events",
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "worker_pool": "brakeline.tasks.worker.pool:Pool",
        "worker_consumer": "brakeline.tasks.worker.consumer:Consumer",
        "worker_concurrency": chosen.worker_concurrency,
        "worker_prefetch_multiplier": 1,
        # A rate-limited worker would hoard the whole queue, and the dispatcher would send it again for ever.
        "worker_disable_rate_limits": True,
        "worker_enable_prefetch_count_reduction": False,
        "worker_detect_quorum_queues": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_proc_alive_timeout": 30,  # a pool process connects to the ledger as it starts
        "worker_send_task_events": True,
        "worker_redirect_stdouts": False,
        "beat_scheduler": "brakeline.tasks.beat:Scheduler",
        "beat_schedule": {
            entry.name: {
                "task": entry.task,
                "schedule": entry.tick_seconds,
                "last_run_at": long_ago,
                "kwargs": TICK,
            }
            for entry in beat_schedule.entries()
        },
    }


_app_for = lru_cache(maxsize=1)(App)


def app() -> App:
    require_broker()
    return _app_for(settings())
