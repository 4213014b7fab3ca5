"""`brakeline drill`."""

import dataclasses
import sys

import typer

from brakeline.cli import GATE_FAILED
from brakeline.cli.text import AsJson, show, show_json


def drill(as_json: AsJson = False) -> None:
    """Make each brake stop something, on purpose. Safe beside real work; exits 1 if one does not engage."""
    from brakeline.api.drill import run
    from brakeline.cli.waiting import cancelling_on_interrupt

    results = []
    with cancelling_on_interrupt():
        for result in run():
            results.append(result)
            if not as_json:
                verdict = "engaged" if result.engaged else "DID NOT ENGAGE"
                show(
                    f"{result.name}: {verdict}",
                    f"  expected  {result.expected}",
                    f"  saw       {result.saw}",
                    f"  jobs      {' '.join(result.job_ids) or 'none'}",
                )
                sys.stdout.flush()
    engaged = sum(result.engaged for result in results)
    if as_json:
        show_json([dataclasses.asdict(result) for result in results])
    else:
        show("", f"{engaged} of {len(results)} brakes engaged.")
    raise typer.Exit(0 if engaged == len(results) else GATE_FAILED)


def register(app: typer.Typer) -> None:
    app.command()(drill)
