"""`brakeline scan` and `cache`."""

import typer

from brakeline.pipeline.scan.commands import cache, scan


def register(app: typer.Typer) -> None:
    scan.register(app)
    cache.register(app)
