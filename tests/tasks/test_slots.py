"""What one phase does to its process must not reach the next."""

import pytest

from tests.support.pipelines import unruly
from tests.support.site import BRAKELINE
from tests.support.waiting import PATIENCE


@pytest.fixture(scope="module", autouse=True)
def one_slot_whose_log_cannot_be_written(module_site):
    command = ["sh", "-c", 'exec "$@" 2>/dev/full', "sh", *BRAKELINE, "worker", "--concurrency=1"]
    module_site.spawn(command, imports="tests.support.pipelines")


def doing(what):
    return unruly.submit(what).wait(PATIENCE)


def test_each_receipt_has_its_own_log_whatever_the_run_before_it_did():
    assert doing("take over logging").receipts[0].log == "still here\n"
    assert doing("leave a talker").status == "succeeded"
    assert doing("listen").receipts[0].log == "INFO mine: my own line\n"


def test_a_phase_can_use_multiprocessing():
    assert doing("use a pool").result == [1, 2]


@pytest.mark.parametrize(
    ("what", "cause"), [("run", "return a FanOut"), ("refuse in a task group", "from a task")]
)
def test_these_are_refusals(what, cause):
    job = doing(what)
    assert (job.reason, cause in job.error) == ("refused", True)
