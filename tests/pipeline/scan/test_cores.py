import os
from functools import partial

import pytest

from brakeline.pipeline.scan import cores

# A phase's process has one thread. This one may have those of pytest's plugins too.
pytestmark = pytest.mark.filterwarnings("ignore:.*is multi-threaded:DeprecationWarning")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


@pytest.mark.parametrize(("count", "here"), [(10, True), (1000, False)])
def test_only_many_calls_are_shared_out_and_results_keep_their_order(count, here):
    results = cores.run_all([lambda number=number: (number, os.getpid()) for number in range(count)])
    assert [number for number, _ in results] == list(range(count))
    assert {pid == os.getpid() for _, pid in results} == {here}


def test_a_fork_that_dies_fails_the_work_rather_than_hanging_it():
    with pytest.raises(RuntimeError, match="terminated abruptly"):
        cores.run_all([int] * 500 + [partial(os._exit, 1)] + [int] * 500)
