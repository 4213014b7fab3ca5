"""Runs a plan's steps in order, and raises at the first that does not pass."""

import sys
import textwrap
import time
from collections.abc import Callable
from typing import Any, TypeAlias

from brakeline.core import serialization
from brakeline.errors import BrakelineError, OutOfTime, Refuse
from brakeline.pipeline.repos.running.runners import Ran, Runner
from brakeline.pipeline.verify.inference import Step
from brakeline.pipeline.verify.planning import Plan

Records: TypeAlias = list[dict[str, Any]]

_NO_TESTS_COLLECTED = 5  # pytest's exit code


class StepFailed(BrakelineError):
    """A step exited with a code other than 0."""


def _echo(output: bytes) -> None:
    # Straight to the receipt's log. Through `sys.stdout` it would flood the worker's own as well.
    with open(sys.stdout.fileno(), "ab", closefd=False) as log:
        log.write(output)


def run(plan: Plan, runner: Runner, folder: str, report: Callable[[Records], None]) -> Records:
    """`report` hears before and after each step. The time-out is for all of them together."""
    deadline = time.monotonic() + plan.timeout
    records: Records = []
    for number, step in enumerate(plan.steps, 1):
        shown = serialization.head(step.command)
        records.append({"command": shown, "exit_code": None, "seconds": None})
        report(records)
        _echo(f"$ {shown}\n".encode())
        left, pattern = deadline - time.monotonic(), step.tests_ran or step.none_ran
        ran = runner.run(step.command, left, folder=folder, echo=_echo, look_for=pattern)
        records[-1] |= {"exit_code": ran.exit_code, "seconds": round(ran.seconds, 3)}
        report(records)
        name = f"step {number} of {len(plan.steps)}, `{textwrap.shorten(shown, 200, placeholder='…')}`,"
        if ran.timed_out:
            raise OutOfTime(f"{name} was still running at the check's time-out of {plan.timeout:g} s")
        if _ran_no_test(step, ran):
            raise Refuse(f"{name} ran no test")
        if ran.exit_code:
            raise StepFailed(f"{name} exited with code {ran.exit_code}")
    return records


def _ran_no_test(step: Step, ran: Ran) -> bool:
    if step.tests_ran:
        return ran.exit_code in (0, _NO_TESTS_COLLECTED) and not ran.found
    return ran.found and ran.exit_code == 0
