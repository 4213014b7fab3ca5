"""Describe groups of copies as the report's JSON."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from brakeline.pipeline.scan import cores, limits, ranking, risk
from brakeline.pipeline.scan.arrays import Integers, RangeHasher, combined, offsets, ranges
from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.differences import Comparison, Difference, compare, contrast
from brakeline.pipeline.scan.index import Index
from brakeline.pipeline.scan.inventory import shown
from brakeline.pipeline.scan.matching import Copies
from brakeline.pipeline.scan.suggestions import suggest

Json = dict[str, Any]

_GRAVITY = (
    "negation",
    "operator",
    "check",
    "argument",
    "call",
    "number",
    "variable",
    "constant",
    "name",
    "statement",
)
"""From the most to the least likely to be a fix that reached one copy only."""


def describe(
    corpus: Corpus,
    found: Sequence[Copies],
    repos: Sequence[str],
    new: Collection[Span] | None = None,
    index: Index | None = None,
    *,
    tests_apart: bool = True,
) -> list[Json]:
    """The groups that fit in a report, best first. `new` holds the places that a baseline lacks."""

    def is_new(copies: Copies) -> bool:
        return new is not None and any(span in new for span in copies.spans)

    def weight(copies: Copies) -> tuple[bool, bool, int]:
        leads = not (tests_apart and corpus.is_test(*copies.spans))
        return is_new(copies), leads, sum(map(corpus.tokens, copies.spans[1:]))

    listed, room = [], limits.LISTED_MEMBERS
    for copies in sorted(found, key=weight, reverse=True)[: limits.LISTED_GROUPS]:
        if room < 2:
            break
        listed.append((copies, min(room, len(copies.spans))))
        room -= len(copies.spans)

    groups, ids = [], set()
    for (copies, _), group in zip(
        listed, _described(corpus, repos, listed, index or Index(corpus)), strict=True
    ):
        group["test"] = corpus.is_test(*copies.spans)
        if new is not None:
            group["new"] = is_new(copies)
            for member, span in zip(group["members"], _in_order(copies), strict=False):
                member["new"] = span in new
        while group["id"] in ids:
            group["id"] = hashlib.sha256(group["id"].encode()).hexdigest()[:12]
        ids.add(group["id"])
        groups.append((group, copies.spans))
    return ranking.ranked(corpus, groups, tests_apart=tests_apart)


def duplicated_lines(corpus: Corpus, found: Sequence[Copies]) -> list[int]:
    """For each file, how many of its lines lie in any copy. Each line counts once."""
    starts, ends = _edges(found)
    order = starts.argsort()
    starts, ends = starts[order], ends[order]
    files = corpus.file_of[starts]
    # With each file's lines numbered after those of the files before it.
    firsts, lasts = corpus.first_lines[starts] + (files << 32), corpus.last_lines[ends - 1] + (files << 32)
    firsts[1:] = np.maximum(firsts[1:], np.maximum.accumulate(lasts)[:-1] + 1)
    return list(np.bincount(files, np.maximum(0, lasts - firsts + 1), len(corpus.files)).astype(int).tolist())


def _edges(found: Iterable[Copies]) -> tuple[Integers, Integers]:
    """The starts and the ends of all their spans."""
    edges = np.fromiter(chain.from_iterable(span for copies in found for span in copies.spans), np.int64)
    return edges[::2], edges[1::2]


def _described(
    corpus: Corpus, repos: Sequence[str], listed: list[tuple[Copies, int]], index: Index
) -> list[Json]:
    """Of each group, given how many of its members to list."""

    def afresh(numbers: list[int]) -> list[Json]:
        # In the files' order, so that each process that shares the work opens few of them.
        in_order = sorted(numbers, key=lambda number: listed[number][0].spans[0])
        made = cores.run_all([partial(_group, corpus, repos, *listed[number]) for number in in_order])
        return list(map(dict(zip(in_order, made, strict=True)).__getitem__, numbers))

    places = index.places(*_edges(copies for copies, _ in listed))
    keys = combined(places, np.array([len(copies.spans) for copies, _ in listed], np.int64))
    return index.recall("descriptions", keys + np.array([room for _, room in listed], np.uint64), afresh)


def _in_order(copies: Copies) -> list[Span]:
    return [copies.spans[0], *sorted(copies.spans[1:])]


def _group(corpus: Corpus, repos: Sequence[str], copies: Copies, room: int) -> Json:
    first, spans = copies.spans[0], _in_order(copies)
    starts, ends = np.array(spans).T
    edges = offsets(ends - starts)
    texts = RangeHasher(corpus.texts[ranges(starts, ends - starts)])(edges[:-1], edges[1:]).tolist()
    compared = {texts[0]: Comparison(1.0, [])}
    differences: list[tuple[int, Difference]] = []
    variants: dict[Span, list[Difference]] = {}
    for number, span in enumerate(spans[:room]):
        if texts[number] not in compared:
            compared[texts[number]] = compare(corpus, first, span)
            variants[span] = compared[texts[number]].differences
            differences += [(number, difference) for difference in variants[span]]
    similarity = int(min(each.similarity for each in compared.values()) * 1000) / 1000
    members = [_member(corpus, span, repos) for span in spans]
    return {
        # It follows the code rather than its place, so it outlives a moved file or a shifted line.
        "id": hashlib.sha256(repr(sorted(compared)).encode()).hexdigest()[:12],
        "kind": copies.kind,
        "similarity": similarity,
        "tokens": corpus.tokens(first),
        "impact": round(sum(map(corpus.tokens, spans[1:])) * similarity),
        "benefit": ranking.benefit(corpus, spans, [compared[text] for text in texts[1:room]]),
        "language": corpus.file(first).language,
        "copies": len(spans),
        "suggestion": suggest(members, similarity, *risk.assess(corpus, first, variants)),
        "members": members[:room],
        "differences": _listed_differences(corpus, spans, differences),
        "difference_count": len(differences),
    }


def _member(corpus: Corpus, span: Span, repos: Sequence[str]) -> Json:
    file, (start, end) = corpus.file(span), corpus.line_range(span)
    return {
        "repo": repos[file.repo],
        "path": shown(file.path),
        "start_line": start,
        "end_line": end,
        "function": corpus.function_name(span),
    } | ({"cell": cell} if (cell := corpus.cell(span)) else {})


def _listed_differences(
    corpus: Corpus, spans: Sequence[Span], differences: list[tuple[int, Difference]]
) -> list[Json]:
    """The gravest few, each change listed once."""
    first = spans[0]
    listed: dict[tuple[int, str, str], Json] = {}
    for number, difference in sorted(
        differences, key=lambda each: _GRAVITY.index(risk.nature(corpus, first, spans[each[0]], each[1]))
    ):
        ours, theirs = contrast(corpus, first, spans[number], difference)
        if (number, ours, theirs) not in listed:
            line, end_line = _lines(corpus, spans[number], difference.right)
            first_line, first_end_line = _lines(corpus, first, difference.left)
            listed[number, ours, theirs] = {
                "kind": difference.kind,
                "member": number,
                "line": line,
                "end_line": end_line,
                "text": theirs,
                "first_line": first_line,
                "first_end_line": first_end_line,
                "first_text": ours,
            }
            if len(listed) == limits.LISTED_DIFFERENCES:
                break
    return list(listed.values())


def _lines(corpus: Corpus, span: Span, tokens: range) -> tuple[int, int]:
    """An added argument takes its comma with it, which may be on another line."""
    if tokens[1:] and corpus.signs[tokens.start] == ord(","):
        tokens = tokens[1:]
    last = corpus.token_start[span.end] - 1
    edges = tokens.start, max(tokens.start, tokens.stop - 1)
    return corpus.token_line(span, min(edges[0], last)), corpus.token_line(span, min(edges[1], last))
