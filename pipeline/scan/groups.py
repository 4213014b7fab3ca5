"""Describe groups of copies as the report's JSON."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from brakeline.pipeline.scan import cores, limits
from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.differences import KINDS, Difference, compare, spell
from brakeline.pipeline.scan.inventory import shown
from brakeline.pipeline.scan.matching import Copies
from brakeline.pipeline.scan.suggestions import suggest

Json = dict[str, Any]
Wanted = tuple[Copies, int]
"""A group, and how many of its members to list."""
Describe = Callable[[list[Wanted]], list[Json]]


def describe(
    corpus: Corpus,
    found: Sequence[Copies],
    repos: Sequence[str],
    new: Collection[Span] | None = None,
    through: Callable[[list[Wanted], Describe], list[Json]] = lambda wanted, afresh: afresh(wanted),
    *,
    tests_apart: bool = True,
) -> list[Json]:
    """The groups that fit in a report, by impact. `new` holds the places that a baseline lacks.

    `through` may answer with descriptions that it has kept, which are never changed here.
    """

    def is_new(copies: Copies) -> bool:
        return new is not None and any(span in new for span in copies.spans)

    def weight(copies: Copies) -> tuple[bool, bool, int]:
        leads = not (tests_apart and corpus.is_test(*copies.spans))
        return is_new(copies), leads, sum(map(corpus.tokens, copies.spans[1:]))

    def afresh(wanted: list[Wanted]) -> list[Json]:
        return cores.run_all([partial(_group, corpus, repos, *each) for each in wanted])

    listed, room = [], limits.LISTED_MEMBERS
    for copies in sorted(found, key=weight, reverse=True)[: limits.LISTED_GROUPS]:
        if room < 2:
            break
        listed.append((copies, min(room, len(copies.spans))))
        room -= len(copies.spans)

    groups, ids = [], set()
    for (copies, _), described in zip(listed, through(listed, afresh), strict=True):
        group: Json = described | {"test": corpus.is_test(*copies.spans)}
        group["members"] = [
            member | ({} if new is None else {"new": span in new})
            for member, span in zip(group["members"], _in_order(copies), strict=False)
        ]
        while group["id"] in ids:
            group["id"] = hashlib.sha256(group["id"].encode()).hexdigest()[:12]
        ids.add(group["id"])
        groups.append(group if new is None else group | {"new": is_new(copies)})
    return sorted(groups, key=lambda group: (tests_apart and group["test"], -group["impact"]))


def duplicated_lines(corpus: Corpus, found: Sequence[Copies]) -> list[int]:
    """For each file, how many of its lines lie in any copy. Each line counts once."""
    counts = [0] * len(corpus.files)
    file, reach = -1, 0
    for span in sorted(span for copies in found for span in copies.spans):
        if corpus.file_of.item(span.start) != file:
            file, reach = corpus.file_of.item(span.start), 0
        first, last = corpus.line_range(span)
        counts[file] += max(0, last - max(first - 1, reach))
        reach = max(reach, last)
    return counts


def _in_order(copies: Copies) -> list[Span]:
    return [copies.spans[0], *sorted(copies.spans[1:])]


def _group(corpus: Corpus, repos: Sequence[str], copies: Copies, room: int) -> Json:
    first, spans = copies.spans[0], _in_order(copies)
    starts, ends = np.array(spans).T
    texts = corpus.text_of(starts, ends).tolist()
    similarity, seen = 1.0, {texts[0]}
    differences: list[tuple[int, Difference]] = []
    for number, span in enumerate(spans[:room]):
        if texts[number] not in seen:
            seen.add(texts[number])
            comparison = compare(corpus, first, span)
            similarity = min(similarity, comparison.similarity)
            differences += [(number, difference) for difference in comparison.differences]
    similarity = int(similarity * 1000) / 1000
    members = [_member(corpus, span, repos) for span in spans]
    listed, differing = _listed_differences(corpus, spans, differences)
    return {
        # It follows the code rather than its place, so it outlives a moved file or a shifted line.
        "id": hashlib.sha256(repr(sorted(seen)).encode()).hexdigest()[:12],
        "kind": copies.kind,
        "similarity": similarity,
        "tokens": corpus.tokens(first),
        "impact": round(sum(map(corpus.tokens, spans[1:])) * similarity),
        "language": corpus.file(first).language,
        "copies": len(spans),
        "suggestion": suggest(members, similarity, differing),
        "members": members[:room],
        "differences": listed,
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
    }


def _listed_differences(
    corpus: Corpus, spans: Sequence[Span], differences: list[tuple[int, Difference]]
) -> tuple[list[Json], set[str]]:
    """The gravest few, each change listed once, and the kinds of all of them."""
    first, ranked, kinds = spans[0], [], set()
    for number, difference in differences:
        kind = difference.kind
        if kind == "constant" and not (
            _is_text(spell(corpus, first, difference.left))
            and _is_text(spell(corpus, spans[number], difference.right))
        ):
            kinds.add("number")
            ranked.append((KINDS.index("variable") - 0.5, number, difference))
        else:
            kinds.add(kind)
            ranked.append((KINDS.index(kind), number, difference))
    ranked.sort(key=lambda entry: entry[0])
    listed: dict[tuple[int, str, str], Json] = {}
    for _, number, (kind, left, right) in ranked:
        ours, theirs = spell(corpus, first, left), spell(corpus, spans[number], right)
        if not ours and not theirs:
            ours, theirs = ("(end of block)", "") if left else ("", "(end of block)")
        if (number, ours, theirs) not in listed:
            listed[number, ours, theirs] = {
                "kind": kind,
                "member": number,
                "line": _line(corpus, spans[number], right),
                "text": theirs,
                "first_line": _line(corpus, first, left),
                "first_text": ours,
            }
            if len(listed) == limits.LISTED_DIFFERENCES:
                break
    return list(listed.values()), kinds


def _is_text(constant: str) -> bool:
    return not constant.lstrip("-.")[:1].isdigit() and not constant.isidentifier()


def _line(corpus: Corpus, span: Span, tokens: range) -> int:
    return corpus.token_line(span, min(tokens.start, corpus.token_start[span.end] - 1))
