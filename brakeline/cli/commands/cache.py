"""`brakeline cache`: the fingerprints that scans share."""

import json
from typing import Annotated

import typer

commands = typer.Typer(help="Show or clear the scan's cache of fingerprints.", no_args_is_help=True)


def register(app: typer.Typer) -> None:
    app.add_typer(commands, name="cache")


@commands.command()
def status(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show how much the cache holds."""
    from brakeline.api.scans import cache_status

    held = cache_status()
    used, limit = held["bytes"] / 2**20, held["limit_bytes"] // 2**20
    print(
        json.dumps(held) if as_json else f"Fingerprints: {held['entries']:,}, in {used:,.1f} of {limit:,} MiB"
    )


@commands.command()
def clear() -> None:
    """Delete every fingerprint. The next scan parses every file again."""
    from brakeline.api.scans import clear_cache

    print(f"Fingerprints deleted: {clear_cache():,}")
