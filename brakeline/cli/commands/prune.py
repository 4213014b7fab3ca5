"""`brakeline prune`."""

from typing import Annotated

import typer

from brakeline.cli.text import AsJson, show, show_json
from brakeline.plugins import installed

_LABELS = {
    "jobs": "jobs, with their results, reports and diffs",
    "receipts": "receipts, with their logs",
}


def prune(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and remove nothing.")] = False,
    older_than: Annotated[
        int | None, typer.Option(metavar="DAYS", help="By default, BRAKELINE_RETENTION_DAYS.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Remove old jobs and logs, and what the plugins keep. What a brake counts stays."""
    from brakeline.api import retention

    removed = retention.prune(older_than, dry_run)
    if as_json:
        show_json({"dry_run": dry_run, **removed})
        return
    show(f"{'Would remove' if dry_run else 'Removed'} what is older than {removed['days']} days:")
    labels = _LABELS | installed().merged("retention", "LABELS")
    kinds = (name for name in removed if name not in ("days", "kept"))
    show(*(f"  {labels.get(name, name.replace('_', ' '))}: {removed[name]:,}" for name in kinds))
    if removed["kept"]:
        show(f"Old jobs that stay, since a brake counts them or a newer job reads them: {removed['kept']:,}")


def register(app: typer.Typer) -> None:
    app.command()(prune)
