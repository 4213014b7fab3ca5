import json
import secrets
import sys
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.protect import shop
from tests.support.servers import RabbitMQ
from tests.support.site import open_site


class Shop:
    """The app on a site. `app` is this process's producer."""

    def __init__(self, site, broker, backend, protect, **conf):
        self.site, self.protect, self.queue = site, protect, f"orders-{secrets.token_hex(3)}"
        self.conf = {
            "broker_url": broker,
            "result_backend": backend,
            "task_default_queue": self.queue,
            **conf,
        }
        self._apps = []
        self.app = self.producer(protect)

    def producer(self, protect, **conf):
        self._apps.append(shop.build(self.conf | conf, protect))
        return self._apps[-1]

    def send(self, name, key, *, options=None, app=None, **kwargs):
        """Its id is `key`, and its errback notes what it was told."""
        app = app or self.app
        options = {"task_id": key, "link_error": app.signature("errback"), **(options or {})}
        return app.tasks[name].apply_async([key], kwargs, **options)

    def env(self, protect=...):
        return {
            "SHOP": json.dumps([self.conf, self.protect if protect is ... else protect]),
            "C_FORCE_ROOT": "1",
        }

    def celery(self, *args):
        return self.site.call([sys.executable, "-m", "celery", "-A", shop.__name__, *args], env=self.env())

    def start_worker(self, *args, protect=..., **settings):
        name = f"--hostname=w{len(self.site.processes)}@{self.queue}"
        options = ["--loglevel=info", "--concurrency=2", "--without-mingle", "--without-gossip", name]
        command = [sys.executable, "-m", "celery", "-A", shop.__name__, "worker", *options, *args]
        return self.site.spawn(command, ready=" ready.", env=self.env(protect), **settings)

    def empty_the_queue(self):
        """As a broker does that loses its data."""
        with self.app.connection_for_write() as connection:
            return connection.default_channel.queue_purge(self.queue)

    def close(self):
        for app in self._apps:
            with suppress(AttributeError):
                app.backend.result_consumer.stop()
            app.backend.remove_pending_result = lambda _result: None  # or each would call a stopped Redis
            app.close()


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    server = RabbitMQ(tmp_path_factory.mktemp("rabbitmq"))
    yield server
    server.remove()


@contextmanager
def opened(request, broker="redis", ledger="postgres", conf=None, **protect):
    """With no BRAKELINE_BROKER_URL, which protected tasks do not need."""
    fixture = request.getfixturevalue
    servers = [fixture("postgres")] if ledger == "postgres" else []
    with open_site(fixture("tmp_path_factory").mktemp("shop"), *servers, lease_seconds=2) as site:
        broker_url = fixture(broker).new_url() if isinstance(broker, str) else broker.new_url()
        made = Shop(site, broker_url, fixture("redis").new_url(), protect, **conf or {})
        try:
            yield made
        finally:
            made.close()


@pytest.fixture
def open_shop(request):
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(opened(request, *args, **options))


@pytest.fixture(scope="module")
def served(request):
    """One prefork worker, on Redis and PostgreSQL, shared by a module."""
    with opened(request, exclude=["left_*"], conf={"accept_content": ["json", "pickle"]}) as made:
        made.worker = made.start_worker()
        yield made
