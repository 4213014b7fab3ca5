"""Inline runs, recorded submits, and typed phases."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pydantic
import pytest

import brakeline
from brakeline import testing
from tests.support import failing, flow
from tests.support.pipelines import runs

pytestmark = pytest.mark.usefixtures("site")

NOON, ID = datetime(2026, 1, 1, 12, tzinfo=UTC), UUID(int=7)


def inline(pipeline, payload=None, **options):
    return testing.run(pipeline, payload, inline=True, **options)


def test_attempts_waits_and_budgets_are_a_workers_and_no_wait_is_sat_out():
    assert [each.outcome for each in inline("patient", {"fail": "raise"}).receipts] == ["error"] * 3
    assert inline("stubborn", {"fail": "exit"}).reason == "circuit_breaker"
    assert inline("plain", {"fail": "later"}).error.startswith("still waiting after 2 rounds")
    assert inline("hook", ["busy"] * 30).error.startswith("stopped after")
    assert inline("approval", {"timeout": 300 * 86_400}).reason == "expired"
    assert inline("approval", {"timeout": 60}, signals={"yes": 1}).result == ["at last", 1]


def test_fan_outs_locks_rates_undo_and_an_outage():
    assert inline(flow.tree, {"depth": 2}, partition="oak").result == [[1, 1], [1, 1]]
    assert inline("fan", {"to": "rated", "children": [{}] * 12}).status == "succeeded"
    assert runs(inline("trip", {"fail": "raise"}).id)[-2:] == ["undo hotel booked", "undo flight booked"]
    job = inline("fan", {"to": "sync", "children": [["declared"] * 2] * 12})
    assert (job.status, len(runs("service"))) == ("succeeded", 36)


def test_a_schedules_slot_can_be_given():
    inline("ticking", "slots", scheduled_for=NOON)
    assert runs("slots") == [f"{NOON.timestamp():.0f}"]


def test_a_traceback_starts_at_the_phases_own_frame():
    assert inline("once", {"fail": "raise"}).receipts[0].traceback.splitlines()[1].endswith("in act")


def test_a_job_that_nothing_could_free_raises():
    brakeline.pause("rows")
    with pytest.raises(brakeline.InvalidInput, match="paused"):
        inline("rows")


def test_a_real_worker_gets_signals_too():
    assert testing.run("approval", {"timeout": 600}, signals={"yes": 2}).result == ["at last", 2]
    assert testing.run("approval", {"timeout": 600}).reason == "expired"


def test_submitted_records_and_stores_nothing():
    with testing.submitted() as jobs, brakeline.using("anything"):
        assert jobs == []
        brakeline.submit(failing.charge, {"n": 1}, partition="a")
        brakeline.submit_many("rows", [2, 3])
        assert len(jobs) == 3
    assert [(job.pipeline, job.payload) for job in jobs] == [("charge", {"n": 1}), ("rows", 2), ("rows", 3)]
    assert (jobs[0].partition, brakeline.list_jobs()) == ("a", [])


class Order(pydantic.BaseModel):
    id: UUID = pydantic.Field(serialization_alias="orderId")
    at: datetime


@dataclass
class Bill:
    order: Order
    total: Decimal
    tags: frozenset[str] = frozenset({"new"})


def price(ctx: "NotImported", data: "Order"):  # noqa: F821
    return [Bill(data, Decimal("9.90"))]


def add(ctx, data: list[Bill]):
    return {"total": data[0].total * 2, "year": data[0].order.at.year}


def show(ctx, data: dict[str, Decimal]):
    return repr(data)


def test_only_a_typed_pipelines_annotated_phases_get_models():
    bills, loose = brakeline.Pipeline("bills", typed=True), brakeline.Pipeline("loose")
    for each in (price, add, show):
        bills.phase(each)
    loose.phase(price)
    assert inline(bills, Order(id=ID, at=NOON)).result == "{'total': '19.80', 'year': 2026}"
    order = {"id": str(ID), "at": "2026-01-01T12:00:00+00:00"}
    assert inline(loose, {"id": ID, "at": NOON}).result == [
        {"order": order, "total": "9.90", "tags": ["new"]}
    ]
    refused = inline(bills, {"id": "s3cret", "at": NOON})
    assert (refused.reason, "phase 'price': id:" in refused.error, "s3cret" in refused.error) == (
        "refused",
        True,
        False,
    )


USERS_TESTS = """
from unittest import mock

from django.contrib.auth.models import User
from django.core import mail

import brakeline
from brakeline import testing

welcome = brakeline.Pipeline("welcome")
wrapped = []
brakeline.around_phase(lambda ctx, call: wrapped.append(ctx.phase) or call())


@welcome.phase
def greet(ctx, data):
    mail.send_mail("Hello", "", "shop@example.com", [User.objects.get(id=data).email])


@welcome.phase
def collide(ctx, data):
    if ctx.attempt == 1:
        User.objects.create()


@welcome.phase
async def count(ctx, data):
    return await User.objects.acount()


def test_it(brakeline_home, db):
    job = testing.run(welcome, User.objects.create(email="ada@example.com").id, inline=True)
    assert (job.result, mail.outbox[0].to, User.objects.count()) == (1, ["ada@example.com"], 1)
    assert wrapped == ["greet", "collide", "collide", "count"]
"""


def test_inside_pytest_djangos_transaction(site, python):
    Path("conftest.py").write_text('pytest_plugins = ["brakeline.testing"]')
    Path("test_welcome.py").write_text(USERS_TESTS)
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "a.db", "TEST": {"NAME": "test.db"}}
    apps = ["django.contrib.auth", "django.contrib.contenttypes"]
    Path("shop_settings.py").write_text(f"DATABASES = {{'default': {database}}}\nINSTALLED_APPS = {apps}")
    options = ["--disable-plugin-autoload", "-p", "pytest_django.plugin", "--ds=shop_settings"]
    assert "1 passed" in site.call([python, "-m", "pytest", *options]).stdout


USERS_CODE = """
import brakeline

bills = brakeline.Pipeline("bills")


@bills.phase(timeout=5)
def price(ctx: brakeline.Context, data: int) -> str:
    return str(data)


def wrong(ctx: brakeline.Context) -> None:
    price(ctx, "1")
    bills.submit({}, priority="high")
    brakeline.run(bills, partiton="a")
    brakeline.submit_many(bills, [])[0].staus
"""


def test_a_users_type_checker_sees_the_real_signatures(site, python):
    Path("bills.py").write_text(USERS_CODE)
    root = Path(__file__).parents[2]
    options = [
        "--follow-imports=silent",
        f"--cache-dir={root / '.mypy_cache'}",
        f"--config-file={root / 'pyproject.toml'}",
    ]
    found = site.call([python, "-m", "mypy", *options, site.folder / "bills.py"], code=1, cwd=root).stdout
    assert [int(line.split(":")[1]) for line in found.splitlines() if ": error:" in line] == [13, 14, 15, 16]
