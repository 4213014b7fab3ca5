"""Decide which groups of copies are findings: those that a change brings, and those that it splits."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from brakeline.pipeline.review import edits
from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.findings import Finding
from brakeline.pipeline.review.options import Severity
from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.differences import compare, spell
from brakeline.pipeline.scan.inventory import shown
from brakeline.pipeline.scan.matching import Copies

_NAMED = 3  # other copies, or differences, in one finding
_TELLING = ("negation", "operator", "call", "constant")
# Code that became a copy through a small edit is not something that the change wrote.
_LEAST_ADDED = 0.3
_HOW = {
    "exact": "an exact copy of",
    "renamed": "a copy, with other names or values, of",
    "near": "a near copy of",
}


class _Place(NamedTuple):
    path: str
    first: int
    last: int
    cell: int

    def __str__(self) -> str:
        return f"{self.path}, cell {self.cell}" if self.cell else f"{self.path}:{self.first}-{self.last}"


class Judge:
    def __init__(self, change: Change, repos: Sequence[str], head: Corpus, base: Corpus) -> None:
        self._change, self._repos, self._head, self._base = change, repos, head, base
        self._by_old_path = {diff.old_path: diff for diff in change.files if diff.status != "added"}
        self._numbers = {shown(file.path): number for number, file in enumerate(head.files) if not file.repo}

    def introduced(self, copies: Copies, new: Collection[Span]) -> Iterator[Finding]:
        """One finding for each place in the group that the change wrote, rather than moved."""
        head = self._head
        count = min(sum(span in new for span in copies.spans), len(copies.spans) - 1)
        if not count:
            return
        # Where either of two places can be called the new one, it is the one that the diff shows as added.
        added = {span: self._share_added(span) for span in copies.spans}
        ranked = sorted(
            copies.spans, key=lambda span: (span in new and added[span] >= _LEAST_ADDED, added[span], span)
        )
        others = ranked[:-count]
        named = _listed([self._place(head, span) for span in others[:_NAMED]], len(others))
        for span in ranked[-count:]:
            if added[span] < _LEAST_ADDED:
                continue
            here = self._place(head, span)
            diff = self._change.reviewed[here.path]
            line = min(diff.added.intersection(range(here.first, here.last + 1)))
            lines = f"{here.last - here.first + 1} lines" if here.cell else f"Lines {here.first}-{here.last}"
            body = f"{lines} are {_HOW[copies.kind]} {named}."
            body += f"{self._differences(span, others[0])} Consider sharing one implementation."
            title = f"This repeats `{self._place(head, others[0])}`"
            severity, test = self._rating(head, copies)
            said = (title, body, diff.shown[line])
            yield Finding(here.path, line, severity, "duplication", "repeated-code", *said, test=test)

    def left_behind(self, copies: Copies) -> Iterator[Finding]:
        """One finding for each copy that was edited where another, left alone, has the same code."""
        base = self._base
        fates = {span: self._fate(span) for span in copies.spans}
        for span, edit in fates.items():
            if not isinstance(edit, edits.Edit):
                continue
            others = [
                place
                for other, place in fates.items()
                if isinstance(place, _Place)
                and not edit.shapes.isdisjoint(base.shapes[slice(*other)].tolist())
            ]
            if not others:
                continue
            many = len(others) > 1
            title = f"You changed one copy of this; the {'others are' if many else 'other is'} unchanged"
            body = (
                f"Before this change, this code was {_HOW[copies.kind]} {_listed(others, len(others))}. "
                f"If the edit is a fix, {'they' if many else 'that'} may need it too."
            )
            name = base.function_name(span)
            severity, test = self._rating(base, copies)
            said = (title, body, edit.diff.shown.get(edit.line, name or ""))
            yield Finding(
                edit.diff.path, edit.line, severity, "duplication", "one-copy-changed", *said, test=test
            )

    def _rating(self, corpus: Corpus, copies: Copies) -> tuple[Severity, bool]:
        """The severity, and whether the group is set apart as test code."""
        test = self._change.config.tests == "apart" and corpus.is_test(*copies.spans)
        return "low" if test or copies.kind == "near" else "medium", test

    def _place(self, corpus: Corpus, span: Span) -> _Place:
        file = corpus.file(span)
        repo = f"{self._repos[file.repo]}:" if file.repo else ""
        return _Place(repo + shown(file.path), *corpus.line_range(span), corpus.cell(span))

    def _share_added(self, span: Span) -> float:
        file = self._head.file(span)
        diff = None if file.repo else self._change.reviewed.get(shown(file.path))
        if diff is None:
            return 0
        first, last = self._head.line_range(span)
        return len(diff.rewritten.intersection(range(first, last + 1))) / (last - first + 1)

    def _differences(self, span: Span, origin: Span) -> str:
        head = self._head
        telling = [each for each in compare(head, origin, span).differences if each.kind in _TELLING]
        telling.sort(key=lambda each: _TELLING.index(each.kind))
        pairs = dict.fromkeys(
            (spell(head, span, each.right), spell(head, origin, each.left)) for each in telling
        )
        said = [f"{_code(ours)} here for {_code(theirs)}" for ours, theirs in list(pairs)[:_NAMED]]
        return f" They differ: {'; '.join(said)}." if said else ""

    def _fate(self, span: Span) -> _Place | edits.Edit | None:
        """Where a copy of the base now is if its code is unchanged. None if it went, or was only renamed."""
        base, head = self._base, self._head
        place = self._place(base, span)
        diff = None if base.file(span).repo else self._by_old_path.get(place.path)
        if diff is None:
            return place
        if diff.left_out or (number := self._numbers.get(diff.path)) is None:
            return None
        fate = edits.follow(base, span, head, Span(*head.file_starts[number : number + 2].tolist()), diff)
        return self._place(head, fate) if isinstance(fate, Span) else fate


def _listed(places: Sequence[_Place], count: int) -> str:
    named = ", ".join(f"`{place}`" for place in places[:_NAMED])
    return named + f" and {count - _NAMED:,} more" * (count > _NAMED)


def _code(text: str) -> str:
    return f"`{text}`" if text else "nothing"
