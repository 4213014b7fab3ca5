"""Follow a stretch of code from the base to the head: was it left alone, edited, or removed?"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel, Prefix

from brakeline.pipeline.review.diff import FileDiff
from brakeline.pipeline.review.renames import words_before_renaming
from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.tokens import END


class Edit(NamedTuple):
    diff: FileDiff
    line: int
    shapes: set[int]
    """Of the statements that it changed, or put something beside."""


class _Unit(NamedTuple):
    """A statement, or the end of an indented block, which is what tells `elif` from the lines above it."""

    statement: int
    start: int
    words: tuple[int, ...]
    written: bool


class _Gap(NamedTuple):
    """Units of the base, and those of the head that stand in their place."""

    old: range
    new: range


def follow(base: Corpus, span: Span, head: Corpus, file: Span, diff: FileDiff) -> Span | Edit | None:
    """Where the code is in `file` if it is unchanged. None if it went, or only its names changed."""
    if intact := _intact(base, span, head, file, diff):
        return intact
    region = _region(base, span, head, file, diff)
    if region is None:
        return None
    old = _units(base, span, base.words[base.token_range(span)])
    new = _units(head, region, words_before_renaming(base, span, head, region))
    gaps = [gap for gap in _gaps(old, new) if gap.old or 0 < gap.old.start < len(old)]
    if not gaps:
        renamed = not np.isin(base.texts[slice(*span)], head.texts[slice(*region)]).all()
        return None if renamed else region
    # Closing brackets are found in any code, so what is left of a copy is counted in tokens.
    if 2 * sum(len(old[at].words) for gap in gaps for at in gap.old) > base.tokens(span):
        before, after = base.signs[base.token_range(span)], head.signs[head.token_range(region)]
        if Indel.normalized_similarity(before, after) < 0.75:
            return None
    return _Comparison(base, old, head, new, diff).edit(gaps)


def _intact(base: Corpus, span: Span, head: Corpus, file: Span, diff: FileDiff) -> Span | None:
    """Git's lines mislead where code was indented or moved, or where something like it was put beside it."""
    number = base.file_of.item(span.start)
    wanted = base.texts[slice(*span)].tobytes()
    had = base.texts[slice(*base.file_starts[number : number + 2])].tobytes().count(wanted)
    starts = np.flatnonzero(head.texts[slice(*file)] == base.texts[span.start]) + file.start
    size = span.end - span.start
    found = [at for at in starts.tolist() if head.texts[at : min(at + size, file.end)].tobytes() == wanted]
    if len(found) < had:
        return None
    expected = diff.moved(base.line_range(span)[0])
    start = min(found, key=lambda at: abs(head.first_lines.item(at) - expected))
    return Span(start, start + size)


def _region(base: Corpus, span: Span, head: Corpus, file: Span, diff: FileDiff) -> Span | None:
    """The statements on the lines that the span's have become, with the rest of any block that it ends."""
    first, last = base.line_range(span)
    bottom = diff.moved(last)
    if last in diff.removed:  # what replaced it ends where the next line that stayed begins
        while last in diff.removed:
            last += 1
        bottom = diff.moved(last) - 1
    start = file.start + int(head.last_lines[slice(*file)].searchsorted(diff.moved(first)))
    end = file.start + int(head.first_lines[slice(*file)].searchsorted(bottom, "right"))
    if start >= end:
        return None
    if base.first_signs.item(span.end - 1) == END:
        short = _depth(head, Span(start, end)) - _depth(base, span)
        while short > 0 and end < file.end:
            short, end = short + _depth(head, Span(end, end + 1)), end + 1
    return Span(start, end)


def _depth(corpus: Corpus, span: Span) -> int:
    """How many more indented blocks the statements open than they end."""
    last_signs = bytes(corpus.signs[corpus.token_start[at + 1] - 1] for at in range(*span))
    return last_signs.count(b":") - corpus.signs[corpus.token_range(span)].count(END)


def _units(corpus: Corpus, span: Span, words: NDArray[np.uint32]) -> list[_Unit]:
    units, origin = [], corpus.token_start[span.start]
    for statement in range(*span):
        start, end = corpus.token_start[statement], corpus.token_start[statement + 1]
        if corpus.signs[start] == END:
            units.append(_Unit(statement, start, (), written=False))
            start += 1
        if start < end:
            own = tuple(words[start - origin : end - origin].tolist())
            units.append(_Unit(statement, start, own, written=True))
    return units


def _gaps(old: Sequence[_Unit], new: Sequence[_Unit]) -> Iterator[_Gap]:
    ours, theirs = ([hash(unit.words) for unit in side] for side in (old, new))
    done = 0, 0
    for a, b, size in Indel.editops(ours, theirs).as_matching_blocks():
        if (a, b) != done:
            yield _Gap(range(done[0], a), range(done[1], b))
        done = a + size, b + size


class _Comparison(NamedTuple):
    base: Corpus
    old: list[_Unit]
    head: Corpus
    new: list[_Unit]
    diff: FileDiff

    def edit(self, gaps: Sequence[_Gap]) -> Edit | None:
        lines: list[int] = []
        shapes: set[int] = set()
        for gap in gaps:
            gone = [self.old[at] for at in gap.old if self.old[at].written]
            come = [self.new[at] for at in gap.new if self.new[at].written]
            only_indentation = not gone and not come
            gone = [unit for unit in gone if not _is_header(self.base, unit)]
            come = [unit for unit in come if self._could_be_a_fix(unit, gap)]
            if gone or come or only_indentation:
                lines.append(self._first_difference(gone, come) if come else self._line_after(gap))
                beside = [unit for unit in self.old[: gap.old.start] if unit.written][-1:]
                shapes |= {self.base.shapes.item(unit.statement) for unit in gone or beside}
        if not lines:
            return None
        return Edit(self.diff, next((line for line in lines if line in self.diff.added), lines[0]), shapes)

    def _could_be_a_fix(self, unit: _Unit, gap: _Gap) -> bool:
        """A function's name and signature are not one, and nor is new code between two functions."""
        head, function = self.head, self.head.function_of.item(unit.statement)
        if _is_header(head, unit):
            return False
        following = next((each for each in self.old[gap.old.start :] if each.written), None)
        if following is None or not (
            self.base.declares[following.statement] or _is_header(self.base, following)
        ):
            return True
        if function < 0:
            return False
        first, last = head.line_range(
            Span(head.function_starts.item(function), head.function_ends.item(function))
        )
        return not self.diff.rewritten.issuperset(range(first, last + 1))

    def _first_difference(self, gone: Sequence[_Unit], come: Sequence[_Unit]) -> int:
        """A statement may span lines, and so may one of its tokens, so the token's neighbours help."""
        ours, theirs = ([word for unit in side for word in unit.words] for side in (gone, come))
        tokens = [unit.start + at for unit in come for at in range(len(unit.words))]
        at = min(Prefix.similarity(ours, theirs), len(tokens) - 1)
        line = self._line(tokens[at])
        until = (
            self._line(tokens[at + 1]) if tokens[at + 1 :] else self.head.last_lines.item(come[-1].statement)
        )
        near = [*range(line, until + 1), self._line(tokens[max(at - 1, 0)])]
        return next((each for each in near if each in self.diff.added), line)

    def _line_after(self, gap: _Gap) -> int:
        following = (unit for unit in self.new[gap.new.start :] if unit.written)
        return self._line(next(following, self.new[-1]).start)

    def _line(self, token: int) -> int:
        return self.head.token_line(Span(self.new[0].statement, self.new[-1].statement + 1), token)


def _is_header(corpus: Corpus, unit: _Unit) -> bool:
    """A function of one statement, such as `x => x.price > 0`, has no header to itself."""
    function = corpus.function_of.item(unit.statement)
    return bool(
        function >= 0
        and corpus.function_starts.item(function) == unit.statement < corpus.function_ends.item(function) - 1
    )
