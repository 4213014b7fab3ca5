"""docker-compose.yml, with each of Brakeline's services run as a local process from its own command line."""

import os
import re
import sys
from pathlib import Path

import pytest
import yaml

import brakeline
from brakeline.ledger.database import POOL_SIZE
from brakeline.settings import Settings
from tests.support.processes import free_port
from tests.support.waiting import PATIENCE, until

COMPOSE = (Path(__file__).parents[1] / "docker-compose.yml").read_text()
REQUIRED = {
    "POSTGRES_PASSWORD": "unused",
    "REDIS_PASSWORD": "unused",
    "BRAKELINE_API_TOKEN": "a-token-that-is-long-enough",
    "BRAKELINE_FLOWER_AUTH": "ops:pass-word",
}


def services(**variables):
    def expand(found):
        if found[0] == "$$":
            return "$"
        return variables[found[1]] if found[2] == "?" else variables.get(found[1], found[3])

    return yaml.safe_load(re.sub(r"\$\$|\$\{(\w+):([?-])([^}]*)\}", expand, COMPOSE))["services"]


@pytest.mark.parametrize("name", REQUIRED)
def test_no_secret_has_a_default(name):
    assert set(re.findall(rf"\$\{{{name}:?(.)", COMPOSE)) == {"?"}


def test_the_servers_are_private_and_fit_ten_workers_that_have_time_to_stop():
    found = services(**REQUIRED, BRAKELINE_IMAGE="mine")
    postgres, redis, worker = (found.pop(name) for name in ("postgres", "redis", "worker"))
    assert not any("ports" in each for each in (postgres, redis, worker))
    assert {each["image"] for each in (worker, *found.values())} == {"mine"}
    most_each = Settings().worker_concurrency + POOL_SIZE + 2
    assert int(postgres["command"][-1].removeprefix("max_connections=")) > 10 * most_each + 50
    assert int(worker["stop_grace_period"][:-1]) > int(worker["environment"]["BRAKELINE_SHUTDOWN_SECONDS"])


def test_each_service_runs_passes_its_health_check_and_stops(cluster, postgres):
    cluster.configure(database_url=postgres.new_url(), mode="cluster", imports="tests.support.pipelines")
    ports = {name: str(free_port()) for name in ("FLOWER_PORT", "WEB_PORT")}
    found = services(**REQUIRED, **ports, WEB_HOST="127.0.0.1")
    local = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "FLOWER_ADDRESS": "127.0.0.1"}

    def environment(service):
        return {name: value for name, value in service["environment"].items() if "_URL" not in name} | local

    def is_healthy(service):
        kind, *check = service["healthcheck"]["test"]
        command = ["sh", "-c", *check] if kind == "CMD-SHELL" else check
        return cluster.call(command, code=None, env=environment(service)).returncode == 0

    cluster.call(found["migrate"]["command"], env=environment(found["migrate"]))
    standing = [each for name, each in found.items() if name not in ("postgres", "redis", "migrate")]
    assert not is_healthy(found["worker"])
    started = [cluster.spawn(each["command"], env=environment(each)) for each in standing]
    assert brakeline.submit("three", {}).wait(PATIENCE).status == "succeeded"
    for service in standing:
        until(lambda service=service: is_healthy(service), f"{service['command']} to be healthy")
    assert [process.stop() for process in started] == [0] * len(started)


def test_systemd_leaves_a_worker_running_when_one_phase_is_killed_for_memory():
    unit = Path(__file__).parents[1] / "deploy/systemd/brakeline@.service"
    assert "OOMPolicy=continue" in unit.read_text().splitlines()
