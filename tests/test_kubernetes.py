"""deploy/kubernetes, with each container's command and probes run as local processes."""

import os
import re
import sys
from pathlib import Path

import httpx
import yaml

import brakeline
from tests.support.processes import free_port, is_listening
from tests.support.waiting import PATIENCE, until

FOUND = {
    (each["kind"], each["metadata"]["name"].removeprefix("brakeline-")): each
    for path in (Path(__file__).parents[1] / "deploy/kubernetes").iterdir()
    for each in yaml.safe_load_all(path.read_text())
}
SETTINGS = FOUND["ConfigMap", "brakeline"]["data"]
PODS = {
    name: each["spec"]["template"]["spec"]
    for (_, name), each in FOUND.items()
    if "template" in each.get("spec", ())
}
RULE = FOUND["ScaledObject", "worker"]["spec"]
TOKEN = "a-token-that-is-long-enough"


def test_the_figures_agree():
    assert PODS["worker"]["terminationGracePeriodSeconds"] >= int(SETTINGS["BRAKELINE_SHUTDOWN_SECONDS"]) + 30
    assert RULE["triggers"][0]["metadata"]["threshold"] == SETTINGS["BRAKELINE_WORKER_CONCURRENCY"]
    assert RULE["scaleTargetRef"]["name"] == FOUND["Deployment", "worker"]["metadata"]["name"]


def test_each_container_runs_passes_its_probes_and_stops(cluster, postgres):
    cluster.configure(database_url=postgres.new_url(), imports="tests.support.pipelines", plugins="none")
    cluster.configure(api_token=TOKEN, lease_seconds=2)
    port, env = free_port(), SETTINGS | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    containers = {name: pod["containers"][0] for name, pod in PODS.items()}
    local = {
        "--host=0.0.0.0": "--host=127.0.0.1",
        f"--port={containers['web']['ports'][0]['containerPort']}": f"--port={port}",
    }
    commands = {
        name: [local.get(part, part) for part in each["command"]] for name, each in containers.items()
    }
    assert set(local.values()) <= set(commands["web"])

    def get(path, **headers):
        return httpx.get(f"http://127.0.0.1:{port}{path}", headers=headers, trust_env=False, timeout=PATIENCE)

    def passes(name, kind, **settings):
        probe = containers[name][f"{kind}Probe"]
        if "exec" in probe:
            return cluster.call(probe["exec"]["command"], code=None, env=env, **settings).returncode == 0
        return get(probe["httpGet"]["path"], host="10.0.0.7:8000").status_code == 200  # as a kubelet asks

    cluster.call(commands.pop("migrate"), env=env)
    assert not passes("worker", "liveness")
    assert passes("worker", "liveness", broker_url=f"redis://127.0.0.1:{free_port()}")
    assert passes("worker", "liveness", database_url=f"postgresql://127.0.0.1:{free_port()}/down")
    for _ in range(3):
        job = brakeline.submit("three", {})
    started = [cluster.spawn(commands.pop("web"), env=env)]
    until(lambda: is_listening(port))
    assert all(passes("web", kind) for kind in ("startup", "liveness", "readiness"))
    scraped = get("/metrics", authorization=f"Bearer {TOKEN}").text
    named = re.findall(r"brakeline_\w+", RULE["triggers"][0]["metadata"]["query"])
    assert [re.findall(rf'{name}{{queue="three"}} (.*)', scraped) for name in named] == [["3.0"], ["0.0"]]

    started += [cluster.spawn(command, env=env) for command in commands.values()]
    assert job.wait(PATIENCE).status == "succeeded"
    assert passes("worker", "startup")
    assert passes("worker", "liveness")
    started[-1].wait_for_log("beat is ticking")
    assert [process.stop() for process in started] == [0] * 3
