"""`brakeline scan`: find duplicated code."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from brakeline.errors import InvalidInput
from brakeline.escaping import printable
from brakeline.pipeline.repos.reports.output import check_writable, format_for, write


class Format(StrEnum):
    text = "text"
    json = "json"
    html = "html"
    markdown = "markdown"
    sarif = "sarif"
    codequality = "codequality"


class Tests(StrEnum):
    apart = "apart"
    count_ = "count"
    skip = "skip"


def register(app: typer.Typer) -> None:
    app.command()(scan)


def scan(
    repos: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="REPO", help="Folders, git URLs or registered names. By default, this folder."
        ),
    ] = None,
    group: Annotated[str | None, Option(help="Scan the registered repositories of this group.")] = None,
    ref: Annotated[str | None, Option(help="Scan this branch, tag or commit, not the files on disk.")] = None,
    staged: Annotated[
        bool | None, Option("--staged", help="Scan what is staged, with HEAD as the baseline.")
    ] = None,
    format: Annotated[Format | None, Option(help="By default text, or what --output's suffix says.")] = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write the report here.")] = None,
    min_tokens: Annotated[int | None, Option(help="The smallest copy, in tokens. 50 by default.")] = None,
    min_lines: Annotated[int | None, Option(help="The smallest copy, in lines. 5 by default.")] = None,
    kinds: Annotated[str | None, Option(help="Any of exact,renamed,near. All by default.")] = None,
    similarity: Annotated[float | None, Option(help="The least for a near copy. 0.75 by default.")] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Paths to leave out, as in .gitignore. Repeatable.")
    ] = None,
    tests: Annotated[
        Tests | None, Option(help="Report test code after the rest (the default), with it, or not at all.")
    ] = None,
    test_patterns: Annotated[
        list[str] | None,
        Option(
            "--test-pattern",
            metavar="PATTERN",
            help="Paths that are test code, or with ! are not. Repeatable.",
        ),
    ] = None,
    across: Annotated[bool | None, Option(help="Keep only copies between repositories.")] = None,
    fail_over: Annotated[
        float | None, Option(metavar="PERCENT", help="Exit 1 if more of the lines are duplicated.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="REF", help="Mark copies that are new since the merge base with it.")
    ] = None,
    fail_on_new: Annotated[bool | None, Option(help="Exit 1 if a copy is new since the baseline.")] = None,
    fail_on_unread: Annotated[bool | None, Option(help="Exit 1 if a source file could not be read.")] = None,
    refresh: Annotated[bool | None, Option("--refresh", help="Use nothing from the cache.")] = None,
    job: Annotated[str | None, Option(metavar="ID", help="Print a past scan's report instead.")] = None,
) -> None:
    """Find duplicated code, within and across repositories."""
    payload = {name: value for name, value in locals().items() if value is not None}
    for name in ("format", "output", "job"):
        payload.pop(name, None)
    if output is not None:
        check_writable(output)

    from brakeline.pipeline.repos import foreign_settings
    from brakeline.settings import require_plugin

    foreign_settings.distrust()
    require_plugin("scan")
    report = _run(payload) if job is None else _fetch(job, payload)

    from brakeline.pipeline.repos.reports.wording import verdict
    from brakeline.pipeline.scan.formats import FORMATS, render, wording

    chosen = format or format_for(output, FORMATS)
    if chosen == "html":
        from brakeline.pipeline.scan.api.scans import dated

        report = dated(report)
    write(render(report, chosen), output)
    if output is not None or chosen != "text":
        for note in [
            *wording.caveats(report),
            f"{wording.headline(report)}.",
            *map(verdict, report["gates"]),
        ]:
            print(printable(note), file=sys.stderr)
    if job is None and not all(gate["passed"] for gate in report["gates"]):
        raise typer.Exit(1)


def _run(payload: dict[str, Any]) -> dict[str, Any]:
    from brakeline.pipeline.scan import tuning

    tuning.preload("brakeline.pipeline.scan.findings")

    from brakeline.cli.waiting import run_with_progress

    if "group" not in payload:
        payload.setdefault("repos", ["."])
    if "kinds" in payload:
        payload["kinds"] = payload["kinds"].replace(",", " ").split()
    report: dict[str, Any] = run_with_progress("scan", payload).result
    return report


def _fetch(job_id: str, payload: dict[str, Any]) -> dict[str, Any]:
    from brakeline.pipeline.scan.api.scans import scan_result

    if payload:
        raise InvalidInput("--job prints a past report, so it takes only --format and --output")
    return scan_result(job_id)
