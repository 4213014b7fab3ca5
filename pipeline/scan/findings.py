"""Match a plan's files and assemble the result: totals, gates, groups and what was left out."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from pydantic_core import to_json

from brakeline.pipeline.scan import cache, groups, limits
from brakeline.pipeline.scan.baseline import new_places
from brakeline.pipeline.scan.corpus import Corpus
from brakeline.pipeline.scan.gates import gates
from brakeline.pipeline.scan.index import Index, entry_for
from brakeline.pipeline.scan.inventory import Skip, on_purpose, shown
from brakeline.pipeline.scan.matching import Criteria, find_copies
from brakeline.pipeline.scan.plan import Plan

Json = dict[str, Any]

_HOTSPOTS = 40


def findings(plan: Plan, *, refresh: bool = False) -> Json:
    """The report, but for the code."""
    wanted = plan.options.model_dump(include={option.name for option in fields(Criteria)}, exclude_none=True)
    criteria = Criteria(**wanted)
    corpus, left_out = cache.load(plan)
    index = Index(corpus, entry_for(plan, criteria), refresh=refresh)
    found = find_copies(corpus, criteria, index)
    new = None
    if plan.options.baseline:
        base = cache.load(plan, baseline=True)[0]
        of_base = Index(base, entry_for(plan, criteria, "baseline"), refresh=refresh)
        new = new_places(corpus, found, base, criteria, of_base)
    names = [shown(each.repository.name) for each in plan.sources]
    duplicated = groups.duplicated_lines(corpus, found)
    tests = plan.options.tests or "apart"
    in_tests = [copies for copies in found if corpus.is_test(*copies.spans)]
    unparsed = [skip for skip in left_out if not on_purpose(skip[2])]
    unread = _listed(sorted([*unparsed, *plan.missed][: limits.LISTED_UNREAD]), names)
    summary = _totals(corpus.lines, duplicated) | {
        "groups": len(found),
        "test_groups": len(in_tests),
        "test_duplicated_lines": sum(groups.duplicated_lines(corpus, in_tests)),
        "unread": plan.missed_count + len(unparsed),
        "skipped": plan.skipped_count + len(left_out),
        "unread_languages": plan.unread,
    }
    if new is not None:
        summary["new_groups"] = sum(any(span in new for span in copies.spans) for copies in found)
    described = groups.describe(corpus, found, names, new, index, tests_apart=tests == "apart")
    unreachable = [(repo, "", each.error) for repo, each in enumerate(plan.sources) if each.error]
    skipped = sorted([*unreachable, *left_out, *plan.skipped][: limits.LISTED_SKIPS])
    return {
        "summary": summary,
        "gates": gates(plan, summary, unread),
        "options": asdict(criteria)
        | {"kinds": sorted(set(criteria.kinds)), "baseline": plan.options.baseline, "tests": tests},
        "repos": _repos(plan, corpus, duplicated),
        "folders": _folders(corpus, duplicated, names),
        "groups": _fitting(described, limits.GROUP_BYTES),
        "skipped": _listed(skipped, names),
        "unread": unread,
    }


def _listed(skips: Sequence[Skip], names: Sequence[str]) -> list[Json]:
    entries = [{"repo": names[repo], "path": shown(path), "reason": shown(why)} for repo, path, why in skips]
    return _fitting(entries, limits.SKIP_BYTES)


def _totals(lines: Sequence[int], duplicated: Sequence[int]) -> Json:
    total, copied = sum(lines), sum(duplicated)
    percent = round(100 * copied / total, 2) if total else 0.0
    return {"files": len(lines), "lines": total, "duplicated_lines": copied, "percent": percent}


def _totals_of(corpus: Corpus, duplicated: Sequence[int], files: Sequence[int]) -> Json:
    return _totals([corpus.lines[file] for file in files], [duplicated[file] for file in files])


def _repos(plan: Plan, corpus: Corpus, duplicated: Sequence[int]) -> list[Json]:
    files = defaultdict(list)
    for number, file in enumerate(corpus.files):
        files[file.repo].append(number)
    return [
        {
            "name": shown(each.repository.name),
            "commit": None if plan.staged else each.commit,
            "head": each.head,
            "staged": plan.staged,
            "merge_base": each.baseline,
            "prefix": shown(each.prefix),
            "reconfigured": each.reconfigured,
            "baseline_error": each.baseline_error and shown(each.baseline_error),
            "error": each.error and shown(each.error),
        }
        | _totals_of(corpus, duplicated, files[repo])
        for repo, each in enumerate(plan.sources)
    ]


def _folders(corpus: Corpus, duplicated: Sequence[int], names: Sequence[str]) -> list[Json]:
    """The folders that hold the most duplicated lines, counting the files directly in each."""
    files = defaultdict(list)
    for number, file in enumerate(corpus.files):
        files[file.repo, posixpath.dirname(file.path) or "."].append(number)
    folders: list[Json] = [
        {"repo": names[repo], "path": shown(path)} | _totals_of(corpus, duplicated, numbers)
        for (repo, path), numbers in files.items()
    ]
    folders.sort(key=lambda folder: -folder["duplicated_lines"])
    return [folder for folder in folders[:_HOTSPOTS] if folder["duplicated_lines"]]


def _fitting(entries: list[Json], room: int) -> list[Json]:
    while (size := len(to_json(entries, ensure_ascii=True))) > room:
        entries = entries[: int(len(entries) * 0.95 * room / size)]
    return entries
