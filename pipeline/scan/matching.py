"""From a corpus to its groups of copies, with each duplication chosen once."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from brakeline.pipeline.scan import near, noise
from brakeline.pipeline.scan.arrays import Integers, RangeHasher, combined, lists, repeated, run_starts
from brakeline.pipeline.scan.components import Components, Relative
from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.index import Index
from brakeline.pipeline.scan.repeats import apart, repeats
from brakeline.pipeline.scan.tokens import END, word

_CLOSING_SIGNS = frozenset([END, *b")]},;"])
_CLOSING_WORDS = frozenset(map(word, (b"end", b"fi", b"done", b"esac", b";;")))
_MORE_THAN_A_HEADER = 8


@dataclass(frozen=True)
class Criteria:
    min_tokens: int = 50
    min_lines: int = 5
    kinds: Collection[str] = ("exact", "renamed", "near")
    similarity: float = 0.75
    across: bool = False


class Copies(NamedTuple):
    kind: str
    spans: list[Span]
    functions: bool
    """Whether each place is one or more whole functions, rather than a part of one or loose code."""


class _Candidate(NamedTuple):
    spans: list[Span]
    functions: bool
    judged: bool = False
    """Whether it has been told from noise already."""


_Rank = tuple[bool, int, list[Span]]


def find_copies(corpus: Corpus, criteria: Criteria, index: Index | None = None) -> list[Copies]:
    return _Search(corpus, criteria, index or Index(corpus)).groups() if len(corpus.shapes) else []


class _Search:
    def __init__(self, corpus: Corpus, criteria: Criteria, index: Index) -> None:
        self.corpus, self.criteria, self.index = corpus, criteria, index
        self.renamed = "renamed" in criteria.kinds or "exact" not in criteria.kinds
        self.keys = corpus.shapes if self.renamed else corpus.texts
        self.hasher = corpus.shape_of if self.renamed else RangeHasher(corpus.texts)
        self.owners = np.full(len(corpus.shapes), -1)
        """For each statement, which of its component's groups reports it."""
        self.lengths = np.diff(corpus.tokens_before)

    def groups(self) -> list[Copies]:
        """Candidates compete only for code that they share, so each component is decided by itself."""
        functions = self._functions()
        components = self._components(functions)

        def decide(component: int) -> list[tuple[str, bool, int, list[Relative]]]:
            candidates: list[_Candidate] = []
            for number, spans in components.candidates(component):
                whole = number < len(functions)
                candidates += [_Candidate(spans, functions=True, judged=True)] if whole else self._run(spans)
            return [
                (copies.kind, copies.functions, loss, components.relative(component, [first, *copies.spans]))
                for (_, loss, (first, *_)), copies in self._choose(candidates)
            ]

        # In the order of their candidates' ranks. Across components, the first place settles a tie.
        ranked = []
        for component, chosen in enumerate(
            self.index.recall("groups", components.keys, partial(map, decide))
        ):
            for kind, whole, loss, relative in chosen:
                first, *spans = components.absolute(component, relative)
                ranked.append(((not whole, loss, first.start), Copies(kind, spans, whole)))
        return [copies for _, copies in sorted(ranked, key=itemgetter(0))]

    def _components(self, functions: list[list[int]]) -> Components:
        """Of these sets of functions, and after them of all repeated runs."""
        corpus, numbers = self.corpus, np.fromiter(chain(*functions), np.int64)
        counts = np.fromiter(map(len, functions), np.int64)
        whole = corpus.function_starts[numbers], corpus.function_ends[numbers], counts
        runs = repeats(corpus, self.keys, self.hasher, self.criteria.min_tokens)
        starts, ends, sizes = map(np.concatenate, zip(whole, *runs, strict=True))
        hashes = self.index.places(starts, ends)
        hashes[: len(numbers)] += np.uint64(1)  # a run may have the same places
        return Components(starts, ends, hashes, sizes)

    def _choose(self, candidates: list[_Candidate]) -> Iterator[tuple[_Rank, Copies]]:
        """Whole functions go before fragments, and within each, whatever saves the most."""

        def rank(candidate: _Candidate) -> _Rank:
            saved = self.corpus.tokens(candidate.spans[0]) * (len(candidate.spans) - 1)
            return not candidate.functions, -saved, candidate.spans

        chosen: set[frozenset[Span]] = set()
        for candidate in sorted(candidates, key=rank):
            for spans in self._unreported(candidate):
                # A later group may have taken over some of an earlier one's code, which makes that look new.
                if (places := frozenset(spans)) in chosen:
                    continue
                # An unwanted kind still claims its code, or its parts would come back as a wanted one.
                for start, end in spans:
                    self.owners[start:end] = len(chosen)
                chosen.add(places)
                if (kind := self._kind(spans)) in self.criteria.kinds:
                    yield rank(candidate), Copies(kind, spans, candidate.functions)

    def _functions(self) -> list[list[int]]:
        """The sets of functions that are copies of each other, by their numbers."""
        corpus = self.corpus
        starts, ends = corpus.function_starts, corpus.function_ends
        large = corpus.tokens_before[ends] - corpus.tokens_before[starts] >= self.criteria.min_tokens
        large &= 2 * (corpus.code_before[ends] - corpus.code_before[starts]) >= self.criteria.min_tokens
        unbroken = np.searchsorted(corpus.barriers, starts) == np.searchsorted(corpus.barriers, ends)
        numbers = np.flatnonzero(large & unbroken & (run_starts(starts) | run_starts(ends)))
        shared, sizes = repeated(corpus.outlines[numbers])
        alike = numbers[shared]
        outlines = lists(alike, sizes)
        keys = combined(self.index.places(starts[alike], ends[alike]), sizes)
        divided = self.index.recall("outlines", keys, lambda new: [self._divided(outlines[n]) for n in new])
        families: dict[int, list[int]] = {}
        first_alike = []
        for same, parts in zip(outlines, divided, strict=True):
            families |= {same[part[0]]: [same[at] for at in part] for part in parts}
            first_alike += [same[0]] * len(parts)
        found = [family for family in families.values() if family[1:]]
        if "near" not in self.criteria.kinds:
            return found
        # One function stands for all that have its shape, so a thousand copies cost what one does.
        alone = np.delete(numbers, shared).tolist()
        leaders = np.array([*alone, *families], np.int64)[np.argsort(alone + first_alike, kind="stable")]
        for cluster in near.clusters(corpus, leaders, self.criteria.similarity, self.index):
            joined = [each for leader in leaders[cluster].tolist() for each in families.get(leader, [leader])]
            number_of = dict(zip(self._spans(joined), joined, strict=True))
            spans = _outermost(list(number_of))
            if {"exact", "renamed"} <= set(self.criteria.kinds) or self._kind(spans) in self.criteria.kinds:
                found.append([number_of[span] for span in spans])
        return found

    def _spans(self, functions: list[int]) -> list[Span]:
        starts, ends = self.corpus.function_starts, self.corpus.function_ends
        return [Span(starts.item(function), ends.item(function)) for function in functions]

    def _divided(self, functions: list[int]) -> list[list[int]]:
        """`_families`, as indexes into `functions`."""
        at = {span: number for number, span in enumerate(self._spans(functions))}
        return [[at[span] for span in family] for family in self._families(list(at))]

    def _families(self, spans: list[Span]) -> list[list[Span]]:
        """Split functions of one outline into sets of copies. One that is nobody's copy stands alone."""
        outline = noise.blind(self.corpus.signs[self.corpus.token_range(spans[0])])
        # With this much structure in common, even other attribute names cannot be chance.
        rich = self.renamed and noise.variety(noise.logic(outline)) >= noise.RICH_OUTLINE
        if rich and all(self.corpus.same_outline(spans[0], span) for span in spans[1:]):
            return [spans]
        shapes = defaultdict(list)
        for span in spans:
            shapes[self.keys[span.start : span.end].tobytes()].append(span)
        found = [
            family
            for same in shapes.values()
            if same[1:]
            for family in noise.copies(self.corpus, same, self.criteria.min_tokens, functions=True)
        ]
        taken = {span for family in found for span in family}
        return found + [[span] for span in spans if span not in taken]

    def _run(self, places: list[Span]) -> Iterator[_Candidate]:
        starts = apart(places)
        for piece in self._pieces(places[0]) if starts[1:] else ():
            shift, size = piece.start - starts[0], piece.end - piece.start
            if self.corpus.tokens(piece) >= self.criteria.min_tokens and (
                candidate := self._tidy([Span(start + shift, start + shift + size) for start in starts])
            ):
                yield candidate

    def _pieces(self, run: Span) -> list[Span]:
        """Cut a run where it leaves or enters a function that it holds only a part of."""
        corpus, cuts = self.corpus, {run.start, run.end}
        for edge in (run.start, run.end - 1):
            function = corpus.function_of.item(edge)
            while function >= 0:
                start, end = corpus.function_starts.item(function), corpus.function_ends.item(function)
                if start < run.start and end < run.end:
                    cuts.add(end)
                elif start > run.start and end > run.end:
                    cuts.add(start)
                function = corpus.function_parents.item(function)
        edges = sorted(cuts)
        return list(map(Span, edges, edges[1:]))

    def _tidy(self, spans: list[Span]) -> _Candidate | None:
        """Drop what matched at the edges by chance: the close of an earlier block, a look-alike line."""
        corpus = self.corpus
        start, end = origin, _ = spans[0]
        while start < end and self._closes(start):
            start += 1
        first, last = corpus.function_starts.searchsorted((start, end)).tolist()
        inside = [
            function
            for function in map(
                Span, *(a[first:last].tolist() for a in (corpus.function_starts, corpus.function_ends))
            )
            if function.end <= end
        ]
        inner = Span(inside[0].start, max(at for _, at in inside)) if inside else Span(start, start)
        mostly = 2 * corpus.tokens(inner) > corpus.tokens(Span(start, end))
        if mostly:
            kept_head = self._worth_keeping(spans, start - origin, inner.start - origin)
            if not kept_head:
                start = self._line_start(inner.start, start)
            closing = kept_head and all(map(self._closes, range(inner.end, end)))
            if not closing and not self._worth_keeping(spans, inner.end - origin, end - origin):
                end = inner.end
        # A row of one-line methods is as likely to match by chance as any other fragment.
        functions = mostly and any(self._large(each, functions=True) for each in inside)
        # A block's header, without any of the block, says nothing.
        while start < end and corpus.signs[corpus.token_starts.item(end) - 1] in b":{":
            end -= 1
            while start < end and self._opens_the_line_of(end - 1, end):
                end -= 1
        if not functions:
            start, end = self._without_declarations(start, end)
        if not self._large(Span(start, end), functions):
            return None
        shift, size = start - origin, end - start
        return _Candidate([Span(span.start + shift, span.start + shift + size) for span in spans], functions)

    def _without_declarations(self, start: int, end: int) -> tuple[int, int]:
        """A fragment keeps the one header that leads into its code."""
        declares = self.corpus.declares
        while start < end and declares.item(end - 1):
            end -= 1
        while start + 1 < end and declares.item(start) and declares.item(start + 1):
            start += 1
        return start, end

    def _large(self, span: Span, functions: bool) -> bool:
        """Declarations do not count, except that a signature may make up half of what a function needs."""
        least = self.criteria.min_tokens
        return self.corpus.tokens(span) >= least and self.corpus.code(span) * (1 + functions) >= least

    def _opens_the_line_of(self, statement: int, other: int) -> bool:
        lines = self.corpus.first_lines
        return bool(lines[statement] == lines[other]) and not self._closes(statement)

    def _line_start(self, statement: int, lowest: int) -> int:
        """`const name = ` belongs with the function that follows it on its line."""
        lines = self.corpus.first_lines
        return statement - 1 if statement > lowest and lines[statement - 1] == lines[statement] else statement

    def _worth_keeping(self, spans: list[Span], start: int, end: int) -> bool:
        """Code beside a copied function belongs to the copy if it is identical and not tiny."""
        texts, first = self.corpus.texts, spans[0].start
        if self.corpus.tokens(Span(first + start, first + end)) < _MORE_THAN_A_HEADER:
            return False
        return len({texts[at + start : at + end].tobytes() for at, _ in spans}) == 1

    def _closes(self, statement: int) -> bool:
        corpus = self.corpus
        return corpus.first_signs.item(statement) in _CLOSING_SIGNS or (
            corpus.words.item(corpus.token_starts.item(statement)) in _CLOSING_WORDS
            and self.lengths.item(statement) == 1
        )

    def _unreported(self, candidate: _Candidate) -> list[list[Span]]:
        """What is left of a candidate to report, given the groups that were chosen before it."""
        if not self._wanted(candidate.spans) or not self._adds(candidate.spans, candidate.functions):
            return []
        if candidate.judged:
            return [candidate.spans]
        spans = self._without_reported_edges(candidate.spans) if candidate.functions else candidate.spans
        if not spans or not self._large(spans[0], candidate.functions):
            return []
        families = noise.copies(self.corpus, spans, self.criteria.min_tokens, functions=candidate.functions)
        return [
            family
            for family in families
            if family is candidate.spans or (self._wanted(family) and self._adds(family, candidate.functions))
        ]

    def _wanted(self, spans: list[Span]) -> bool:
        corpus = self.corpus
        if len(spans) < 2 or (self.criteria.across and len({corpus.file(span).repo for span in spans}) < 2):
            return False
        # The tallest copy decides, so that joining lines does not hide one.
        return any(
            last - first + 1 >= self.criteria.min_lines for first, last in map(corpus.line_range, spans)
        )

    def _adds(self, spans: list[Span], functions: bool) -> bool:
        """Whether the group names a place that no other does, or links functions that no other links."""
        homes = set()
        for span in spans:
            owners = self.owners[span.start : span.end]
            if max(owners.data) < 0:
                return True
            free = self.lengths[span.start : span.end].dot(owners < 0) / self.corpus.tokens(span)
            if free > (0.2 if functions else 0.7):
                return True
            if functions:
                homes.add(owners.item(len(owners) // 2))
        return len(homes - {-1}) > 1

    def _without_reported_edges(self, spans: list[Span]) -> list[Span]:
        """A function at either end that a wider group reports for all these places is left to that group."""
        size = spans[0].end - spans[0].start
        if self.owners.item(spans[0].start) < 0 and self.owners.item(spans[0].end - 1) < 0:
            return spans
        owners: Integers = self.owners[np.array([span.start for span in spans])[:, None] + np.arange(size)]
        fresh = np.flatnonzero((owners[0] < 0) | (owners != owners[0]).any(axis=0)).tolist()
        return [Span(start + fresh[0], start + fresh[-1] + 1) for start, _ in spans] if fresh else []

    def _kind(self, spans: list[Span]) -> str:
        for kind, keys in (("exact", self.corpus.texts), ("renamed", self.corpus.shapes)):
            first = keys[spans[0].start : spans[0].end].tobytes()
            if all(keys[start:end].tobytes() == first for start, end in spans[1:]):
                return kind
        return "renamed" if all(self.corpus.same_outline(spans[0], span) for span in spans[1:]) else "near"


def _outermost(spans: list[Span]) -> list[Span]:
    """Without any span that lies inside another, in the same order."""
    inside, reach = set(), 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if span.start < reach:
            inside.add(span)
        reach = max(reach, span.end)
    return [span for span in spans if span not in inside]
