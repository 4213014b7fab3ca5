"""Every example runs as its own text says."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

import brakeline
from tests.support.processes import free_port, is_listening
from tests.support.waiting import PATIENCE, until

EXAMPLES = Path(__file__).parents[1] / "examples"


@contextmanager
def client_of(port):
    until(lambda: is_listening(port))
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False) as client:
        yield client


def test_word_count(site, python):
    (site.folder / "a.txt").write_text("one two three")
    printed = site.call([python, EXAMPLES / "word_count.py", "a.txt", "gone.txt", "a.txt"]).stdout
    assert printed == "{'words': 6, 'unread': ['gone.txt is not a file']}\n"


@pytest.mark.parametrize(
    ("path", "report"), [(".", "succeeded"), ("gone.csv", "failed: still waiting after 3")]
)
def test_wait_for_export(site, python, path, report):
    site.call([python, EXAMPLES / "wait_for_export.py", path])
    assert (site.folder / "export-report.txt").read_text().startswith(report)


def test_fastapi_service(cluster, python):
    port, env = free_port(), {"PYTHONPATH": str(EXAMPLES)}
    cluster.spawn([python, "-m", "uvicorn", "fastapi_service:app", f"--port={port}"], env=env)
    cluster.start_worker(imports="fastapi_service", env=env)
    with client_of(port) as service:
        for _ in range(2):
            assert service.post("/invoices", json={"number": 7, "lines": [1, 2]}).json() == {
                "job": "invoice-7"
            }
        until(lambda: service.get("/invoices/7").json() == {"status": "succeeded", "total": 3})
    assert len(brakeline.get("invoice-7").receipts) == 1


def test_django_shop(cluster, python):
    port = free_port()
    env = {"PYTHONPATH": str(EXAMPLES / "django_shop"), "DJANGO_SETTINGS_MODULE": "shop.settings"}
    env |= {"SHOP_BROKER_URL": cluster.settings["broker_url"], "C_FORCE_ROOT": "1"}
    cluster.spawn([python, "-m", "celery", "-A", "shop", "worker", "-c1", "--without-mingle"], env=env)
    cluster.call([python, "-m", "django", "migrate", "--run-syncdb"], env=env)
    cluster.spawn([python, "-m", "django", "runserver", "--noreload", f"127.0.0.1:{port}"], env=env)
    cluster.cli("resume", "shipping", env=env)  # any command sets Django up
    cluster.spawn([python, EXAMPLES / "django_shop/manage.py", "brakeline", "worker"], "ready, with 2 slots")
    with client_of(port) as shop:
        assert shop.post("/orders").status_code == 400
        assert brakeline.list_jobs() == []
        job_id = shop.post("/orders", data={"item": "kettle"}).json()["job"]
    assert brakeline.get(job_id).wait(PATIENCE).result == "kettle"
    (confirmation,) = brakeline.list_jobs(pipeline="shop.tasks.confirm")
    assert "ordering a kettle" in confirmation.wait(PATIENCE).result
    with closing(sqlite3.connect(cluster.folder / "shop.db")) as orders:
        assert orders.execute("SELECT item, shipped FROM shop_order").fetchall() == [("kettle", 1)]


def test_orders(any_site):
    any_site.start_worker(imports="orders", env={"PYTHONPATH": str(EXAMPLES)})
    for item in ("kettle", "piano"):
        options = f"--id={item} --partition=ada --start-within=300".split()
        any_site.cli("submit", "orders", f'{{"item": "{item}"}}', *options)
    brakeline.get("piano").signal("paid", {"amount": 9000})
    until(lambda: "the signal 'paid'" in (brakeline.get("kettle").waiting_for or ""))
    assert "the jobs before it in its partition 'ada'" in brakeline.get("piano").waiting_for
    any_site.cli("jobs", "signal", "kettle", "paid", '{"amount": 120}')
    until(lambda: [each.status for each in brakeline.get("piano").undos] == ["succeeded"] * 2)
    assert (any_site.folder / "orders.log").read_text().splitlines() == [
        *(f"kettle: {what}" for what in ("reserved a kettle for ada", "booked 120", "shipped the kettle")),
        *(f"piano: {what}" for what in ("reserved a piano for ada", "booked 9000")),
        *(f"piano: {what}" for what in ("refunded 9000", "released the piano")),
    ]
    assert "undo of reserve:" in any_site.cli("jobs", "show", "piano").stdout
    assert "0 2 * * * (Europe/Berlin)" in any_site.cli("schedules").stdout
    nightly = brakeline.get(any_site.cli("schedules", "run", "orders-report").stdout.strip())
    assert nightly.wait(PATIENCE).result.startswith("1 shipped by 20")
