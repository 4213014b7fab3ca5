"""The report as one HTML page that needs no other file and no network."""

import base64
import functools
import hashlib
import textwrap
from importlib.resources import files
from typing import NamedTuple

import jinja2
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from brakeline.escaping import printable
from brakeline.pipeline.repos.reports.wording import Json, counted, verdict
from brakeline.pipeline.scan.formats import wording

_STYLES = (
    (Comment, "c"),
    (String, "s"),
    (Number, "n"),
    (Keyword, "k"),
    (Operator.Word, "k"),
    (Name.Function, "f"),
    (Name.Class, "f"),
)
_FOLDERS = 12


class Line(NamedTuple):
    number: int
    differs: bool
    parts: list[tuple[str, str]]
    """Each is a style's name and plain text. Only the template makes markup."""


def render(report: Json) -> str:
    here = files(__package__)
    script = here.joinpath("page.js").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(counted=counted, printable=printable, verdict=verdict)
    return environment.from_string(here.joinpath("page.html").read_text("utf-8")).render(
        report=report,
        wording=wording,
        lines=_lines,
        folders=report["folders"][:_FOLDERS],
        style=here.joinpath("page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _lines(group: Json, number: int) -> list[Line]:
    member = group["members"][number]
    side = "" if number else "first_"
    differing = {
        line
        for each in group["differences"]
        if each[f"{side}text"] and number in (0, each["member"])
        for line in range(each[f"{side}line"], each.get(f"{side}end_line", each[f"{side}line"]) + 1)
    }
    code = textwrap.dedent("\n".join(printable(line.expandtabs(4)) for line in member["code"].split("\n")))
    rows: list[list[tuple[str, str]]] = [[]]
    for kind, text in _lexer(wording.lexer(group)).get_tokens(code):
        style = next((name for family, name in _STYLES if kind[: len(family)] == family), "")
        for at, piece in enumerate(text.split("\n")):
            if at:
                rows.append([])
            if rows[-1] and rows[-1][-1][0] == style:
                piece = rows[-1].pop()[1] + piece
            rows[-1].append((style, piece))
    return [Line(at, at in differing, row) for at, row in enumerate(rows[:-1], member["start_line"])]


@functools.cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False, startinline=True)
