"""`brakeline sweep`: one round now."""

import sys

import typer

from brakeline.cli.text import AsJson, printable, show, show_json


def sweep(as_json: AsJson = False) -> None:
    """Run one round of the verification sweep, and wait for its checks.

    It exits with 0 whatever the checks find: that is recorded on their items.
    """
    from brakeline.cli.waiting import cancelling_on_interrupt
    from brakeline.pipeline.verify.api.sweeping import sweep_telling
    from brakeline.pipeline.verify.board_text import headline, tally
    from brakeline.pipeline.verify.ledger.strikes import Board
    from brakeline.settings import require_plugin

    require_plugin("verify")
    with cancelling_on_interrupt():
        found = sweep_telling(lambda news: print(printable(news), file=sys.stderr), Board())
    if as_json:
        show_json(found.to_dict())
    elif not found.checked:
        show(f"No check was started: {found.condition.text}{tally(found.counts)}.")
    else:
        for item in found.checked.values():
            show(headline(item), *([f"  {item.reason}"] if item.reason else []))


def register(app: typer.Typer) -> None:
    app.command()(sweep)
