"""Makes each brake stop something, on this installation, through its real workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from brakeline.api.drill.runner import DrillRunner
from brakeline.api.drill.scenarios import PROTECTED, SCENARIOS
from brakeline.ledger import ticks
from brakeline.settings import loaded_plugins, settings


@dataclass(frozen=True)
class Result:
    name: str
    engaged: bool
    expected: str
    saw: str
    job_ids: list[str]


def run() -> Iterator[Result]:
    all_engaged = True
    of_pipelines = chain(SCENARIOS, *loaded_plugins().hooks("drill", "SCENARIOS"))
    with DrillRunner() as runner:
        for name, expected, scenario in (*(of_pipelines if settings().has_broker else ()), *PROTECTED):
            runner.job_ids = []
            try:
                saw = scenario(runner)
            except TimeoutError as error:
                saw = str(error)
            finally:
                runner.cancel_leftovers()  # the drill's own exit, for when the brake under test has none
            all_engaged &= saw == expected
            yield Result(name, saw == expected, expected, saw, runner.job_ids)
    if all_engaged:
        ticks.note("drill")
