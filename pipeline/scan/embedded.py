"""Take the code out of a file that holds other things too: a component's scripts, or a notebook's cells."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from brakeline.pipeline.scan.languages import Language
from brakeline.pipeline.scan.syntax import ByteRanges, Unreadable

OTHER_NOTEBOOK = "a notebook in "
"""How the reason for skipping a notebook starts, if that is its language."""

# A comment or a script that is never closed takes the rest of the file, so nothing is searched twice.
_SCRIPT = re.compile(
    r"""<!--.*?(?:-->|\Z)
    | <script (?=[\s>]) (?:"[^"]*"|'[^']*'|[^<>"'])*+ (?<!/)> (.*?) (?:</script\s*>|\Z)""",
    re.DOTALL | re.VERBOSE,
)
_FRONT_MATTER = re.compile(r"\s*---(.*?\n)---", re.DOTALL)
_SOURCE_KEY = re.compile(r'"source"\s*:\s*(?=(\[\s*)?)')
_CELL_SEAM = "\npass\n"
_MAGIC = re.compile(r"^([ \t]*)(?:\w+ *= *)?(?:%%?[A-Za-z]|![^=]|\?).*", re.MULTILINE)
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time|capture|prun)")


class Code(NamedTuple):
    text: str
    """Each line of code is on the line that it has in the file."""
    lines: int
    seams: ByteRanges = ()
    """A statement put between two pieces, across which no copy runs."""
    cells: Sequence[int] = ()
    """The first line of each of a notebook's cells."""


def code_in(text: str, language: Language) -> Code:
    if language.name == "notebook":
        return _joined(_cells(text), _CELL_SEAM)
    if language.name in ("vue", "svelte", "astro"):
        return _joined(_scripts(text, language), ";0;")._replace(cells=())
    return Code(text, _height(text))


def place_in_notebook(text: str, line: int) -> tuple[int, int]:
    """The number of the cell that has this line of the code, and the line of the file that it is saved on."""
    cells = list(_cells(text))
    starts = _joined(iter(cells), _CELL_SEAM).cells
    at = max(0, bisect_right(starts, line) - 1)
    first = cells[at][0]
    on_one_line = _SOURCE_KEY.search(text.split("\n")[first - 1])
    return at + 1, first if on_one_line else first + max(0, line - starts[at])


def _height(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def _joined(pieces: Iterator[tuple[int, str]], seam: str) -> Code:
    """Each piece starts on its own line or, in a notebook saved without line breaks, on the next free one."""
    parts, seams, starts = [], [], []
    line, size, lines = 1, 0, 0
    for first, code in pieces:
        gap = ""
        if code and lines:
            gap = seam
            seams.append((size, size + len(seam)))
        gap += "\n" * (first - line - gap.count("\n"))
        starts.append(line + gap.count("\n"))
        parts.append(gap + code)
        line, size = starts[-1] + code.count("\n"), size + len(parts[-1].encode())
        lines += _height(code.removeprefix("\n"))
    return Code("".join(parts), lines, seams, starts)


def _scripts(text: str, language: Language) -> Iterator[tuple[int, str]]:
    front = _FRONT_MATTER.match(text) if language.name == "astro" else None
    line, at = 1, 0
    for found in [front, *_SCRIPT.finditer(text, front.end() if front else 0)]:
        if found and found[1]:
            line, at = line + text.count("\n", at, found.start(1)), found.start(1)
            yield line, found[1]


def _cells(text: str) -> Iterator[tuple[int, str]]:
    try:
        notebook = json.loads(text)
        cells = [(cell["cell_type"], cell["source"], "".join(cell["source"])) for cell in notebook["cells"]]
        written_in = _kernel_language(notebook.get("metadata") or {})
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Unreadable("not a notebook in format 4") from None
    if not written_in.lower().startswith("python"):
        raise Unreadable(f"{OTHER_NOTEBOOK}{written_in:.40}")
    keys, decoder = _SOURCE_KEY.finditer(text), json.JSONDecoder()
    line, at = 1, 0
    for kind, stored, code in cells:
        # An output may have a key of that name too.
        if key := next((key for key in keys if decoder.raw_decode(text, key.end())[0] == stored), None):
            start = key.end() + len(key[1] or "")
            line, at = line + text.count("\n", at, start), start
        code = code.encode(errors="replace").decode().replace("\r\n", "\n").rstrip()
        yield line, "" if kind != "code" or _OTHER_LANGUAGE.match(code) else _MAGIC.sub(r"\1pass", code)


def _kernel_language(metadata: dict[str, Any]) -> str:
    kernel, info = (metadata.get(key) or {} for key in ("kernelspec", "language_info"))
    said = kernel.get("language") or info.get("name")
    return str(said or "python")
