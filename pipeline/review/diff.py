"""One file's part of a diff."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class Line(NamedTuple):
    sign: str
    """`+`, `-`, or a space."""
    old: int
    new: int
    """On the side that lacks this line, the number is that of the line that comes next."""
    text: str


class Hunk(NamedTuple):
    header: str
    lines: list[Line]


@dataclass
class FileDiff:
    path: str
    old_path: str
    status: str
    """`added`, `modified`, `renamed` or `deleted`."""
    patch: str = ""
    """Its hunks, as git wrote them."""
    left_out: str | None = None
    """Why no source reads it."""
    by_design: bool = True
    """False if leaving it out makes the review partial."""
    script: bool = False
    """Whether it has no suffix, and a first line that names a language which the scan reads."""
    scopes: list[tuple[int, str]] = field(default_factory=list)
    """The class and function that the shown lines are in, from each of these lines on."""

    @cached_property
    def hunks(self) -> list[Hunk]:
        hunks, old, new = [], 0, 0
        # Only a line feed ends a line for git, so `splitlines` would miscount at a form feed.
        for text in self.patch.split("\n")[:-1]:
            if header := _HUNK.match(text):
                old, new = int(header[1]) + (header[2] == "0"), int(header[3]) + (header[4] == "0")
                hunks.append(Hunk(text.removesuffix("\r"), []))
            elif text[0] != "\\":
                hunks[-1].lines.append(Line(text[0], old, new, text[1:].removesuffix("\r")))
                old, new = old + (text[0] != "+"), new + (text[0] != "-")
        return hunks

    @cached_property
    def lines(self) -> list[Line]:
        return [line for hunk in self.hunks for line in hunk.lines]

    @cached_property
    def added(self) -> set[int]:
        return {line.new for line in self.lines if line.sign == "+"}

    @cached_property
    def rewritten(self) -> set[int]:
        """The added lines, without those that were only indented or moved a little."""
        numbers = set()
        for hunk in self.hunks:
            spare = Counter(line.text.strip() for line in hunk.lines if line.sign == "-")
            for line in hunk.lines:
                if line.sign == "+":
                    spare[line.text.strip()] -= 1
                    if spare[line.text.strip()] < 0:
                        numbers.add(line.new)
        return numbers

    @cached_property
    def removed(self) -> set[int]:
        return {line.old for line in self.lines if line.sign == "-"}

    @cached_property
    def shown(self) -> dict[int, str]:
        """The lines of the new file that the diff shows, which are those that can take a comment."""
        return {line.new: line.text for line in self.lines if line.sign != "-"}

    @property
    def changed_lines(self) -> int:
        return self.patch.count("\n+") + self.patch.count("\n-")

    def moved(self, old: int) -> int:
        """Where a line of the old file is in the new one; if it was removed, where the gap is."""
        shift = 0
        for line in self.lines:
            if line.old > old or (line.old == old and line.sign != "+"):
                break
            shift = line.new + (line.sign != "-") - line.old - (line.sign != "+")
        else:
            return old + shift
        return line.new if line.old == old else old + shift

    def scope_of(self, line: int) -> str:
        return next((scope for first, scope in reversed(self.scopes) if first <= line), "")

    def beside(self, line: Line) -> int:
        """The line of the new file that a remark on `line` belongs to. The file may end at a removal."""
        return line.new if line.new in self.shown else max(1, line.new - 1)

    def unified(self) -> str:
        old, new = _quoted(f"a/{self.old_path}"), _quoted(f"b/{self.path}")
        head = [f"diff --git {old} {new}"]
        if self.status in ("added", "deleted"):
            head.append(f"{'new' if self.status == 'added' else 'deleted'} file mode 100644")
        elif self.status == "renamed":
            head += [f"rename from {_quoted(self.old_path)}", f"rename to {_quoted(self.path)}"]
        if self.patch:
            head.append(f"--- {'/dev/null' if self.status == 'added' else old}")
            head.append(f"+++ {'/dev/null' if self.status == 'deleted' else new}")
        return "\n".join([*head, self.patch])


def _quoted(path: str) -> str:
    quoted = json.dumps(path, ensure_ascii=False)
    return path if quoted[1:-1] == path else quoted
