"""pytest-celery's `celery_setup`, over local processes instead of containers."""

import celery
import pytest
from pytest_celery import CeleryBrokerCluster, CeleryTestBroker, CeleryTestWorker, CeleryWorkerCluster


@pytest.fixture
def worker_settings():
    """One entry a worker. A test overrides it with `parametrize`."""
    return [{}]


@pytest.fixture
def lease():
    return 3


@pytest.fixture
def celery_setup_app(cluster):
    """A plain Celery client of the same broker."""
    with celery.Celery("client", broker=cluster.settings["broker_url"], set_as_current=False) as app:
        yield app


@pytest.fixture
def celery_broker_cluster(redis):
    yield CeleryBrokerCluster(CeleryTestBroker(redis))
    _restore(redis)


@pytest.fixture
def celery_backend_cluster(postgres):
    """There is no result backend: the ledger holds the results."""
    yield None
    _restore(postgres)


@pytest.fixture
def celery_worker_cluster(cluster, lease, worker_settings, celery_setup_app):
    cluster.configure(imports="tests.support.pipelines", lease_seconds=lease or "")
    started = [cluster.start_worker(f"--name=w{n}@test", **each) for n, each in enumerate(worker_settings)]
    return CeleryWorkerCluster(*(CeleryTestWorker(process, celery_setup_app) for process in started))


def _restore(server):
    server.kill("SIGCONT")
    if server.status != "running":
        server.start().ready()
