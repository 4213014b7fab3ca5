"""`brakeline cache`: the fingerprints that scans share."""

import typer

from brakeline.cli.text import AsJson, show_json

commands = typer.Typer(help="Show or clear the scan's cache.", no_args_is_help=True)


def register(app: typer.Typer) -> None:
    app.add_typer(commands, name="cache")


@commands.command()
def status(as_json: AsJson = False) -> None:
    """Show how much the cache holds."""
    from brakeline.pipeline.scan.api.scans import cache_status

    held = cache_status()
    used, limit = held["bytes"] / 2**20, held["limit_bytes"] // 2**20
    if as_json:
        show_json(held)
    else:
        print(f"Entries: {held['entries']:,}, in {used:,.1f} of {limit:,} MiB")


@commands.command()
def clear() -> None:
    """Empty the cache. The next scan parses every file again."""
    from brakeline.pipeline.scan.api.scans import clear_cache

    print(f"Entries deleted: {clear_cache():,}")
