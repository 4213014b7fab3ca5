"""`brakeline item` and `sweep`."""

import typer

from brakeline.pipeline.verify.commands import item, sweep


def register(app: typer.Typer) -> None:
    item.register(app)
    sweep.register(app)
