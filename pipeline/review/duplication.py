"""Run the scan's matcher on the code around a change, before and after it."""

from collections.abc import Collection
from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray

from brakeline.errors import InvalidInput, Refuse
from brakeline.pipeline.repos import repo_config
from brakeline.pipeline.repos.git.command import GitFailed
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.copies import Judge
from brakeline.pipeline.review.findings import Outcome
from brakeline.pipeline.review.index import index_of
from brakeline.pipeline.review.neighbours import neighbours
from brakeline.pipeline.review.notebooks import Notebooks
from brakeline.pipeline.scan import cache
from brakeline.pipeline.scan.baseline import new_places
from brakeline.pipeline.scan.corpus import Corpus
from brakeline.pipeline.scan.embedded import OTHER_NOTEBOOK
from brakeline.pipeline.scan.inventory import File, Inventory, Rules, TooLarge, shown
from brakeline.pipeline.scan.matching import Criteria, find_copies
from brakeline.pipeline.scan.options import Options
from brakeline.pipeline.scan.patterns import Patterns
from brakeline.pipeline.scan.plan import Plan, Source
from brakeline.pipeline.scan.revisions import differing
from brakeline.pipeline.scan.testcode import Treatment


def plan_for(change: Change) -> Plan:
    """The repository at the head and at the merge base, and the others of its groups as they are now."""
    repository = change.repository
    store = repository.open(change.base, change.head)
    options = repo_config.from_commit(store, change.base, "scan", Options) or Options()
    own = repositories.find(repository.name) if repository.registered else None
    options.tests = change.config.tests
    rules = _rules(options, own, options.tests)
    head, base = Inventory(), Inventory()
    head.add_commit(0, store, change.head, rules)
    paths, before = differing(store, "diff-tree", "-r", "--relative", change.merge_base, change.head)
    base.add_entries(0, store, before, rules)
    base_files = sorted([*(file for file in head.files if file.path not in paths), *base.files])
    skipped = [skip for skip in head.skipped if shown(skip[1]) in change.reviewed]
    sources = [Source(repository, change.head, change.merge_base)]
    if own is not None:
        for other in repositories.every():
            if other.enabled and other.location != own.location and set(other.groups) & set(own.groups):
                sources.append(_add(head, len(sources), other, options.tests))
    return Plan(sources, options, head.files, base_files, skipped)


def _rules(options: Options, known: repositories.Repo | None, tests: Treatment) -> Rules:
    excludes = Patterns([*options.exclude, *(known.excludes if known else ())])
    return Rules(excludes, Patterns(options.test_patterns), skip_tests=tests == "skip")


def _add(inventory: Inventory, number: int, known: repositories.Repo, tests: Treatment) -> Source:
    repository = Repository.named(known.name)
    try:
        store = repository.open("HEAD")
        commit = store.resolve()
        options = repo_config.from_commit(store, commit, "scan", Options) or Options()
        inventory.add_commit(number, store, commit, _rules(options, known, tests))
    except TooLarge:
        raise
    except (Refuse, InvalidInput, GitFailed) as error:
        return Source(repository, error=str(error))
    return Source(repository, commit)


def examine(change: Change, plan: Plan) -> Outcome:
    wanted = plan.options.model_dump(include={each.name for each in fields(Criteria)}, exclude_none=True)
    criteria = replace(Criteria(**wanted), across=False)
    departed = set(plan.baseline_files) - set(plan.files)
    notebooks = Notebooks(change, plan)
    old_paths = {diff.old_path for diff in change.reviewed.values()}
    edited = [file for file in plan.files if not file.repo and shown(file.path) in change.reviewed]
    edited += sorted(file for file in departed if shown(file.path) in old_paths)
    own, unreadable = cache.load(replace(plan, files=edited))
    changed = index_of(own, criteria.min_tokens, _changed_statements(notebooks.change, own, departed))
    alike = neighbours(replace(plan, files=[*plan.files, *sorted(departed)]), changed, criteria)
    near = {(file.repo, shown(file.path)) for file in alike}
    for diff in change.files:
        if near & (names := {(0, diff.path), (0, diff.old_path)}):
            near |= names

    def narrowed(files: list[File]) -> Corpus:
        return cache.load(
            replace(plan, files=[file for file in files if (file.repo, shown(file.path)) in near])
        )[0]

    head = narrowed(plan.files)
    base = narrowed([*plan.baseline_files, *(file for file in plan.files if file.repo)])
    judge = Judge(notebooks.change, [source.repository.name for source in plan.sources], head, base)
    found = find_copies(head, criteria)
    new = new_places(head, found, base, criteria)
    findings = judge.introduced(found, new)
    findings += [finding for copies in find_copies(base, criteria) for finding in judge.left_behind(copies)]
    findings = list(map(notebooks.placed, findings))

    outcome = Outcome(findings, ignored={shown(path): f"{why} in the scan" for _, path, why in plan.skipped})
    read = {file.path for file in own.files if file not in departed}
    for _, path, why in unreadable:
        if path not in read and shown(path) in change.reviewed:
            by_design = why.startswith(("generated", "minified", OTHER_NOTEBOOK))
            (outcome.ignored if by_design else outcome.unread)[shown(path)] = why
    outcome.notes += [
        f"Not compared with {source.repository.name}, which could not be read."
        for source in plan.sources
        if source.error
    ]
    return outcome


def _changed_statements(change: Change, corpus: Corpus, departed: Collection[File]) -> NDArray[np.bool_]:
    """Of the changed files, as they are and as they were."""
    by_old_path = {diff.old_path: diff for diff in change.reviewed.values() if diff.status != "added"}
    changed = np.zeros(len(corpus.shapes), bool)
    for number, file in enumerate(corpus.files):
        old = file in departed
        if not (diff := (by_old_path if old else change.reviewed).get(shown(file.path))):
            continue
        lines = np.array([line.old if old else line.new for line in diff.lines if line.sign != " "], np.int64)
        own = slice(*corpus.file_starts[number : number + 2])
        # Each statement answers for the lines up to the next one, since an addition may extend it.
        firsts = corpus.first_lines[own]
        reach = np.maximum(corpus.last_lines[own], np.append(firsts[1:], np.iinfo(np.int64).max))
        changed[own] = lines.searchsorted(firsts) < lines.searchsorted(reach, "right")
    return changed
