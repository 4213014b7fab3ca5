"""`brakeline repo`: the registry of repositories."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from brakeline.cli.text import AsJson, show, show_json, table, when
from brakeline.escaping import printable

commands = typer.Typer(help="Register repositories, to scan and check them by name.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="What commands and payloads call it.")]
Credential = Annotated[
    str | None, typer.Option(metavar="NAME", help="The name of a token or SSH key that the workers hold.")
]
Sandbox = Annotated[
    bool | None,
    typer.Option("--require-sandbox/--no-require-sandbox", help="Run its checks only in the sandbox."),
]
Priority = Annotated[int | None, typer.Option(help="Higher is scanned first at night. 0 at first.")]
Frequency = Annotated[
    str | None, typer.Option(help="How often it is scanned: daily, weekly, monthly or (at first) on-demand.")
]
Groups = Annotated[
    list[str] | None, typer.Option("--group", metavar="NAME", help="A group for `scan --group`. Repeatable.")
]
Excludes = Annotated[
    list[str] | None,
    typer.Option("--exclude", metavar="PATTERN", help="Paths not to scan, as in .gitignore. Repeatable."),
]
Enabled = Annotated[
    bool | None,
    typer.Option("--enabled/--disabled", help="Disabled keeps it out of nightly and group scans."),
]
Reviews = Annotated[
    bool | None,
    typer.Option(
        "--reviews/--no-reviews", help="Review its pull requests on GitHub at each push. On at first."
    ),
]


def register(app: typer.Typer) -> None:
    app.add_typer(commands, name="repo")


@commands.command()
def add(
    name: Name,
    location: Annotated[str, typer.Argument(help="A git URL or a local folder.")],
    credential: Credential = None,
    require_sandbox: Sandbox = None,
    priority: Priority = None,
    frequency: Frequency = None,
    groups: Groups = None,
    excludes: Excludes = None,
    enabled: Enabled = None,
    reviews: Reviews = None,
) -> None:
    """Register a repository."""
    fields = _given(locals())
    from brakeline.pipeline.repos.api import add_repo

    print(f"Registered {add_repo(**fields).name}.")


@commands.command("set")
def change(
    name: Name,
    location: Annotated[str | None, typer.Option(help="A git URL or a local folder.")] = None,
    credential: Credential = None,
    require_sandbox: Sandbox = None,
    priority: Priority = None,
    frequency: Frequency = None,
    groups: Groups = None,
    excludes: Excludes = None,
    enabled: Enabled = None,
    reviews: Reviews = None,
) -> None:
    """Change a repository. An empty value clears its credential, groups or excludes."""
    fields = _given(locals())
    from brakeline.pipeline.repos.api import update_repo

    print(f"Changed {update_repo(**fields).name}.")


@commands.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the registered repositories."""
    from brakeline.pipeline.repos.api import list_repos

    repos = list_repos()
    if as_json:
        show_json([asdict(repo) | {"scanned_at": _time(repo.scanned_at)} for repo in repos])
        return
    if not repos:
        print("No repositories yet. Register one with `brakeline repo add NAME LOCATION`.")
        return
    rows = []
    for repo in repos:
        notes = ["disabled"] * (not repo.enabled) + ["sandbox only"] * repo.require_sandbox
        notes += ["no reviews"] * (not repo.reviews)
        notes += [f"credential {repo.credential}"] * bool(repo.credential)
        notes += [f"excludes {pattern}" for pattern in repo.excludes]
        groups, scanned = ",".join(repo.groups) or "-", when(_time(repo.scanned_at))
        cells = [
            repo.name,
            repo.location,
            repo.frequency,
            str(repo.priority),
            groups,
            scanned,
            ", ".join(notes),
        ]
        rows.append(list(map(printable, cells)))
    show(*table(("NAME", "LOCATION", "FREQUENCY", "PRIORITY", "GROUPS", "SCANNED", "NOTES"), rows))


@commands.command()
def remove(name: Name) -> None:
    """Forget a repository. Its files and its past jobs stay."""
    from brakeline.pipeline.repos.api import remove_repo

    remove_repo(name)
    print(f"Removed {name}.")


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in arguments.items() if value is not None}
    if fields.get("credential") == "":
        fields["credential"] = None
    return fields | {
        name: list(filter(None, fields[name])) for name in ("groups", "excludes") if name in fields
    }


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
