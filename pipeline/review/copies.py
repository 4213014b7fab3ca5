"""Decide which groups of copies are findings: those that a change brings, and those that it splits."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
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
_COMPARED = 20  # other copies, in search of the closest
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


class _Likeness:
    """A group has the kind of its least similar copy. A finding goes by the copy most like its own code."""

    def __init__(self, corpus: Corpus, others: Mapping[Span, _Place]) -> None:
        self._corpus = corpus
        self._others: dict[Span, _Place] = {}
        self._alike: dict[tuple[str, bytes], dict[Span, _Place]] = defaultdict(dict)
        for other, place in others.items():
            self.add(other, place)

    def add(self, other: Span, place: _Place) -> None:
        self._others[other] = place
        for key in self._keys(other):
            self._alike[key][other] = place

    def of(self, span: Span) -> tuple[str, Span, str]:
        """The kind, the closest copy, and the words for all of them."""
        kind, closest = self._closest(span)
        words = f"{_HOW[kind]} {_listed(closest.values(), len(closest))}"
        if more := len(self._others) - len(closest):
            rest = (place for each, place in self._others.items() if each not in closest)
            words += f", and similar to {_listed(rest, more)}"
        return kind, next(iter(closest)), words

    def _keys(self, span: Span) -> list[tuple[str, bytes]]:
        kinds = ("exact", self._corpus.texts), ("renamed", self._corpus.shapes)
        return [(kind, keys[slice(*span)].tobytes()) for kind, keys in kinds]

    def _closest(self, span: Span) -> tuple[str, Mapping[Span, _Place]]:
        for key in self._keys(span):
            if key in self._alike:
                return key[0], self._alike[key]
        corpus, some = self._corpus, dict(islice(self._others.items(), _COMPARED))
        if outlined := {other: place for other, place in some.items() if corpus.same_outline(span, other)}:
            return "renamed", outlined
        nearest = max(some, key=lambda other: compare(corpus, other, span).similarity)
        return "near", {nearest: some[nearest]} | self._others


class Judge:
    def __init__(self, change: Change, repos: Sequence[str], head: Corpus, base: Corpus) -> None:
        self._change, self._repos, self._head, self._base = change, repos, head, base
        self._by_old_path = {diff.old_path: diff for diff in change.files if diff.status != "added"}
        self._numbers = {shown(file.path): number for number, file in enumerate(head.files) if not file.repo}

    def introduced(self, groups: Sequence[Copies], new: Collection[Span]) -> list[Finding]:
        """One for each place that the change wrote, unless one as severe is about the code around it."""
        found = [each for copies in groups for each in self._written(copies, new)]
        kept, reach = set(), {"low": 0, "medium": 0}
        for number in sorted(range(len(found)), key=lambda at: (found[at][0].start, -found[at][0].end)):
            span, finding = found[number]
            if span.end > max(reach["medium"], reach[finding.severity]):
                reach[finding.severity] = span.end
                kept.add(number)
        return [found[number][1] for number in sorted(kept)]

    def _written(self, copies: Copies, new: Collection[Span]) -> Iterator[tuple[Span, Finding]]:
        """The places in the group that the change wrote, rather than moved."""
        head = self._head
        count = min(sum(span in new for span in copies.spans), len(copies.spans) - 1)
        if not count:
            return
        # Where either of two places can be called the new one, it is the one that the diff shows as added.
        added = {span: self._share_added(span) for span in copies.spans}
        ranked = sorted(
            copies.spans, key=lambda span: (span in new and added[span] >= _LEAST_ADDED, added[span], span)
        )
        likeness = _Likeness(head, {span: self._place(head, span) for span in ranked[:-count]})
        for span in ranked[-count:]:
            if added[span] < _LEAST_ADDED:
                continue
            here = self._place(head, span)
            diff = self._change.reviewed[here.path]
            line = min(diff.added.intersection(range(here.first, here.last + 1)))
            lines = f"{here.last - here.first + 1} lines" if here.cell else f"Lines {here.first}-{here.last}"
            kind, origin, how = likeness.of(span)
            likeness.add(span, here)  # the next new place may be closest to this one
            body = f"{lines} are {how}.{self._differences(span, origin)} Consider sharing one implementation."
            title = f"This repeats `{self._place(head, origin)}`"
            severity, test = self._rating(head, copies, kind, span, origin)
            said = (title, body, diff.shown[line])
            yield span, Finding(here.path, line, severity, "duplication", "repeated-code", *said, test=test)

    def left_behind(self, copies: Copies) -> Iterator[Finding]:
        """One finding for each copy that was edited where another, left alone, has the same code."""
        base = self._base
        fates = {span: self._fate(span) for span in copies.spans}
        for span, edit in fates.items():
            if not isinstance(edit, edits.Edit):
                continue
            others = {
                other: place
                for other, place in fates.items()
                if isinstance(place, _Place)
                and not edit.shapes.isdisjoint(base.shapes[slice(*other)].tolist())
            }
            if not others:
                continue
            many = len(others) > 1
            kind, origin, how = _Likeness(base, others).of(span)
            title = f"You changed one copy of this; the {'others are' if many else 'other is'} unchanged"
            body = (
                f"Before this change, this code was {how}. "
                f"If the edit is a fix, {'they' if many else 'that'} may need it too."
            )
            name = base.function_name(span)
            severity, test = self._rating(base, copies, kind, span, origin)
            said = (title, body, edit.diff.shown.get(edit.line, name or ""))
            yield Finding(
                edit.diff.path, edit.line, severity, "duplication", "one-copy-changed", *said, test=test
            )

    def _rating(self, corpus: Corpus, copies: Copies, kind: str, *pair: Span) -> tuple[Severity, bool]:
        """The severity, and whether the group is set apart as test code. `kind` is the pair's."""
        apart = self._change.config.tests == "apart"
        test = apart and corpus.is_test(*copies.spans)
        if apart and corpus.is_test(*pair):  # so it is the link to other code that counts
            kind = copies.kind
        return "low" if test or kind == "near" else "medium", test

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


def _listed(places: Iterable[_Place], count: int) -> str:
    named = ", ".join(f"`{place}`" for place in islice(places, _NAMED))
    return named + f" and {count - _NAMED:,} more" * (count > _NAMED)


def _code(text: str) -> str:
    return f"`{text}`" if text else "nothing"
