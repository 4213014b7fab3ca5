"""`brakeline item`: the board of finished work."""

from typing import Annotated

import typer

import brakeline
from brakeline.cli.text import AsJson, show, show_json

commands = typer.Typer(help="Mark work finished, and see what its checks found.", no_args_is_help=True)

Key = Annotated[str, typer.Argument(help="What you call it: a ticket, a branch, a task.")]


def register(app: typer.Typer) -> None:
    app.add_typer(commands, name="item")


@commands.command()
def done(
    key: Key,
    repo: Annotated[str, typer.Option(metavar="NAME", help="A registered repository.")],
    ref: Annotated[
        str | None, typer.Option(help="A branch, tag or commit. By default, the default branch's head.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Mark an item finished at a commit, for the sweep to check."""
    from brakeline.pipeline.verify.board_text import headline

    item = brakeline.mark_done(key, repo, ref)
    if as_json:
        show_json(item.to_dict(detail=False))
    else:
        show(headline(item))


@commands.command("list")
def list_(
    repo: Annotated[str | None, typer.Option(metavar="NAME", help="Only this repository's.")] = None,
    state: Annotated[str | None, typer.Option(help="done or verified.")] = None,
    hold: Annotated[str | None, typer.Option(help="running, cooldown or gave_up.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the items, oldest first, with why each is held and until when."""
    from brakeline.pipeline.verify.board_text import listing

    items = brakeline.list_items(repo=repo, state=state, hold=hold)
    if as_json:
        show_json([item.to_dict(detail=False) for item in items])
    elif items:
        show(*listing(items))
    else:
        show("No items. Add one with `brakeline item done KEY --repo NAME`.")


@commands.command("show")
def show_(key: Key, as_json: AsJson = False) -> None:
    """Show an item and each of its checks: reason, steps, exit codes, durations and log."""
    from brakeline.pipeline.verify.board_text import history

    item = brakeline.get_item(key)
    if as_json:
        show_json(item.to_dict())
    else:
        show(*history(item))


@commands.command()
def release(
    key: Annotated[str | None, typer.Argument(help="One item.")] = None,
    repo: Annotated[str | None, typer.Option(metavar="NAME", help="Every item of this repository.")] = None,
) -> None:
    """Give items three new strikes, and end their cooldown. Their history stays."""
    released = brakeline.release_items(key, repo=repo)
    if released:
        show(*(f"Released {each}." for each in released))
    else:
        show(f"{key} is verified, and stays so." if key else f"No item of {repo} is waiting.")
