"""Share work on the corpus among this machine's cores.

A fan-out would have each job load the corpus again, which takes about as long as its share of the work.
A fork already has it, and ends with the phase like anything else that a phase starts.
"""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

_MOST_FORKS = 4
_LEAST_SHARE = 200
_AT_ONCE = 40

_inherited: list[Callable[[], Any]] = []


def run_all(calls: Sequence[Callable[[], Result]]) -> list[Result]:
    """Each call's result, in order. They may run in other processes, so they must change nothing."""
    forks = min(_MOST_FORKS, os.cpu_count() or 1, len(calls) // _LEAST_SHARE)
    if forks < 2:
        return [call() for call in calls]
    with ProcessPoolExecutor(forks, multiprocessing.get_context("fork"), _inherited.extend, (calls,)) as pool:
        return list(pool.map(_run, range(len(calls)), chunksize=_AT_ONCE))


def _run(number: int) -> Any:
    return _inherited[number]()
