"""Makes each brake stop something, on this installation, through its real workers."""

from collections.abc import Iterator
from dataclasses import dataclass

from brakeline.api.drill.ground import Ground
from brakeline.api.drill.scenarios import SCENARIOS
from brakeline.ledger import ticks


@dataclass(frozen=True)
class Result:
    name: str
    engaged: bool
    expected: str
    saw: str
    job_ids: list[str]


def run() -> Iterator[Result]:
    all_engaged = True
    with Ground() as ground:
        for name, expected, scenario in SCENARIOS:
            ground.job_ids = []
            try:
                saw = scenario(ground)
            except TimeoutError as error:
                saw = str(error)
            finally:
                ground.cancel_leftovers()  # the drill's own exit, for when the brake under test has none
            all_engaged &= saw == expected
            yield Result(name, saw == expected, expected, saw, ground.job_ids)
    if all_engaged:
        ticks.note("drill")
