"""`brakeline review`: review a range of commits, or a pull request."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from brakeline.cli.text import printable
from brakeline.errors import InvalidInput
from brakeline.pipeline.repos.reports.output import check_writable, format_for, write


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"
    sarif = "sarif"


class Severity(StrEnum):
    low = "low"
    medium = "medium"
    high = "high"


class Tests(StrEnum):
    apart = "apart"
    count_ = "count"
    skip = "skip"


def register(app: typer.Typer) -> None:
    app.command()(review)


def before_submit(pipeline: str) -> None:
    """`brakeline submit review --wait` uses the same tokens as `brakeline review`."""
    if pipeline.partition(".")[0] == "review":
        from brakeline.pipeline.repos import foreign_settings

        foreign_settings.refuse(_default_branch)


def review(
    repo: Annotated[
        str | None, typer.Argument(help="A folder, a git URL or a registered name. By default, this folder.")
    ] = None,
    base: Annotated[str | None, Option(metavar="REF", help="The branch that the change is for.")] = None,
    head: Annotated[
        str | None, Option(metavar="REF", help="The change's last commit. HEAD by default.")
    ] = None,
    pr: Annotated[str | None, Option(metavar="URL", help="Review this GitHub pull request instead.")] = None,
    post: Annotated[bool | None, Option("--post", help="Post the review on the pull request.")] = None,
    model: Annotated[
        bool | None, Option(help="Ask the configured model, if there is one. On by default.")
    ] = None,
    fail_on: Annotated[
        Severity | None, Option(help="Exit 1 on a finding this grave, or if the review is partial.")
    ] = None,
    tests: Annotated[
        Tests | None, Option(help="Rate copies in test code low (the default), like others, or not at all.")
    ] = None,
    format: Annotated[Format | None, Option(help="By default text, or what --output's suffix says.")] = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write the report here.")] = None,
    job: Annotated[str | None, Option(metavar="ID", help="Print a past review's report instead.")] = None,
    diff: Annotated[bool, Option("--diff", help="With --job: print the diff that it read.")] = False,
    dismiss: Annotated[
        str | None, Option(metavar="FINDING", help="With --job: mark this finding wrong, so it stays away.")
    ] = None,
    restore: Annotated[str | None, Option(metavar="FINDING", help="With --job: undo --dismiss.")] = None,
) -> None:
    """Review a change for repeated code, with your analysers, and with a model if one is set up."""
    given = dict(repo=repo, base=base, head=head, pr=pr, post=post, model=model, fail_on=fail_on)  # noqa: C408
    payload = {name: value for name, value in (given | {"tests": tests}).items() if value is not None}
    about_job = diff + (dismiss is not None) + (restore is not None)
    if job is not None and payload:
        raise InvalidInput("--job is about a past review, so it takes no repository, range or gate")
    if about_job > (job is not None):
        raise InvalidInput("give --job with one of --diff, --dismiss and --restore")
    if output is not None:
        check_writable(output)
    if job is None and pr is None and base is None:
        raise InvalidInput("say what to review: --base REF, such as `--base main`, or --pr URL")

    from brakeline.pipeline.repos import foreign_settings
    from brakeline.settings import require_plugin

    foreign_settings.refuse(lambda: base if job is None else _default_branch())
    require_plugin("review")
    if job is None:
        report = _run(payload)
    else:
        from brakeline.pipeline.review.api import reviews

        if diff:
            return _print_diff(reviews.review_diff(job), output)
        if dismiss is not None:
            reviews.dismiss_finding(job, dismiss)
            return print(f"Marked {dismiss} wrong. Later reviews of this repository will drop it.")
        if restore is not None:
            reviews.restore_finding(job, restore)
            return print(f"Restored {restore}.")
        report = reviews.review_result(job)
    _print_report(report, format, output)
    if job is None and report["gate"] and not report["gate"]["passed"]:
        raise typer.Exit(1)
    return None


def _run(payload: dict[str, Any]) -> dict[str, Any]:
    if "pr" not in payload:
        payload.setdefault("repo", ".")

    from brakeline.pipeline.scan import tuning

    tuning.preload("brakeline.pipeline.review.duplication")

    from brakeline.cli.waiting import run_with_progress

    report: dict[str, Any] = run_with_progress("review", payload).result
    return report


def _default_branch() -> str:
    """It stands in for the base, which `--job` does not name."""
    from brakeline.pipeline.repos.default_branch import in_work_tree
    from brakeline.pipeline.repos.git.store import Store

    return in_work_tree(Store(Path.cwd(), "this folder"))


def _print_report(report: dict[str, Any], format: Format | None, output: Path | None) -> None:
    from brakeline.pipeline.review.formats import FORMATS, render, wording

    chosen = format or format_for(output, FORMATS)
    write(render(report, chosen), output)
    if output is not None or chosen != "text":
        print(
            printable("\n".join([*wording.remarks(report), f"{wording.headline(report)}."])), file=sys.stderr
        )


def _print_diff(diff: str, output: Path | None) -> None:

    write(printable(diff) if output is None and sys.stdout.isatty() else diff, output)
