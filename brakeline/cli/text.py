"""Plain terminal output in which users' text stays text."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

import typer

from brakeline import escaping

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def printable(text: str) -> str:
    """Lines and tabs stay; whatever else a terminal would obey is spelt out."""
    return escaping.printable(text.replace("\r\n", "\n"), keep="\t\n")


def show(*lines: str) -> None:
    print(printable("\n".join(lines)))


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [list(header), *(["-" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def when(moment: datetime | str | None) -> str:
    if moment is None:
        return "never"
    return f"{datetime.fromisoformat(moment) if isinstance(moment, str) else moment:%Y-%m-%d %H:%M:%S} UTC"


def brief(text: str | None, width: int) -> str:
    text = " ".join((text or "").split())
    return text if len(text) <= width else text[: width - 1] + "…"
