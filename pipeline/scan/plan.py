"""What one scan reads: its repositories pinned to commits, their files, and the options in force."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from brakeline.errors import InvalidInput, Refuse
from brakeline.pipeline.repos import default_branch
from brakeline.pipeline.repos.git.command import GitFailed
from brakeline.pipeline.repos.git.store import Store, layout
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.scan import limits, packing, revisions
from brakeline.pipeline.scan.configuration import Configured, configured
from brakeline.pipeline.scan.inventory import (
    File,
    Inventory,
    Rules,
    Skip,
    TooLarge,
    content_id,
    on_purpose,
    read_file,
)
from brakeline.pipeline.scan.options import GATES, Options, ScanPayload
from brakeline.pipeline.scan.patterns import Patterns

UNREACHABLE = (Refuse, InvalidInput, GitFailed)
"""What reading one repository can raise that says nothing of the others."""
_READ_AT_ONCE = 500


@dataclass(frozen=True)
class Source:
    """A repository as this scan sees it."""

    repository: Repository
    commit: str | None = None
    """None when the files are read from the folder as it is now. A tree, for what is staged."""
    baseline: str | None = None
    """The merge base."""
    error: str | None = None
    """Why it could not be read."""
    prefix: str = ""
    """The path to the scanned folder from the repository's root."""
    reconfigured: bool = False
    """Whether `[scan]` has changed since the baseline, whose version is in force."""
    head: str | None = None
    """What a work tree had checked out."""
    excludes: Sequence[str] = ()
    """Those of its registration and its brakeline.toml."""
    baseline_error: str | None = None
    """What is wrong with the baseline's `brakeline.toml`, in whose place the defaults are in force."""


@dataclass
class Plan:
    sources: list[Source]
    options: Options = field(default_factory=Options)
    files: list[File] = field(default_factory=list)
    baseline_files: list[File] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    skipped_count: int = 0
    unread: dict[str, int] = field(default_factory=dict)
    """How many files there are in each language that the scan cannot read."""
    missed: list[Skip] = field(default_factory=list)
    """Source files that were not read, though nobody chose to leave them out."""
    missed_count: int = 0
    staged: bool = False

    def pack(self) -> str:
        """As one compressed string: a long list of paths would not fit between phases as plain JSON."""
        parts = vars(self) | {
            "sources": list(map(asdict, self.sources)),
            "options": self.options.model_dump(),
        }
        return packing.pack(json.dumps(parts).encode())

    @classmethod
    def unpack(cls, packed: str) -> "Plan":
        parts: dict[str, Any] = json.loads(packing.unpack(packed))
        parts["sources"] = [
            Source(**source | {"repository": Repository(**source["repository"])})
            for source in parts["sources"]
        ]
        parts["options"] = Options(**parts["options"])
        for name in ("files", "baseline_files"):
            parts[name] = [File(*row) for row in parts[name]]
        for name in ("skipped", "missed"):
            parts[name] = list(map(tuple, parts.get(name, ())))
        return cls(**parts)

    def without(self, lost: Mapping[str, str]) -> "Plan":
        """With the repositories at these locations noted as unreadable, each for its reason."""
        sources = [
            replace(each, error=lost.get(each.repository.location, each.error)) for each in self.sources
        ]
        if all(each.error for each in sources):
            raise Refuse("; ".join([str(each.error) for each in sources[:10]]))
        files, baseline_files = (
            [file for file in listed if not sources[file.repo].error]
            for listed in (self.files, self.baseline_files)
        )
        return replace(self, sources=sources, files=files, baseline_files=baseline_files)

    def read(self, files: Sequence[File], *, baseline: bool = False) -> Iterator[tuple[File, bytes | None]]:
        """Each file's content, or None for one that has changed since it was listed."""
        for repo, same_repo in groupby(files, lambda file: file.repo):
            source, listed = self.sources[repo], list(same_repo)
            commit = source.baseline if baseline else source.commit
            if commit is None:
                yield from ((file, _unchanged(Path(source.repository.location), file)) for file in listed)
                continue
            store = source.repository.open(commit)
            for at in range(0, len(listed), _READ_AT_ONCE):
                some = listed[at : at + _READ_AT_ONCE]
                yield from zip(some, store.blobs([file.content for file in some]), strict=True)


def make_plan(payload: ScanPayload) -> Plan:
    """List every repository. One that cannot be read is noted, unless none can."""
    for stored in payload.repos:
        if stored.startswith("/"):
            Repository(
                stored, stored
            ).folder()  # a path that was typed and is missing is a slip, not an outage
    planner = _Planner(payload)
    errors: list[Exception] = []
    for stored in payload.repos:
        repository = Repository(stored, stored)
        try:
            repository = Repository.named(stored)
            planner.add(repository)
        except TooLarge:
            raise
        except UNREACHABLE as error:
            errors.append(error)
            planner.sources.append(Source(repository, error=str(error)))
    if len(errors) == len(payload.repos):
        may_pass = any(isinstance(error, GitFailed) for error in errors)
        raise (GitFailed if may_pass else Refuse)("; ".join(map(str, errors[:10])))
    return planner.plan()


class _Planner:
    def __init__(self, payload: ScanPayload) -> None:
        self._payload = payload
        self._options: Options | None = None
        self._head, self._base = Inventory(), Inventory()
        self.sources: list[Source] = []

    def add(self, repository: Repository) -> None:
        payload, number = self._payload, len(self.sources)
        folder = repository.folder()
        kind = layout(folder) if folder else "bare"
        prefix = revisions.prefix_of(folder) if folder and kind == "work tree" else ""
        store, commit = None, None
        if kind == "bare" or payload.ref or payload.staged:
            store = repository.open(payload.ref or "HEAD")
            commit = payload.staged_tree or store.resolve(payload.ref or "HEAD")
        place = store.folder if store else Path(repository.location)
        own = in_force = configured(place, prefix, commit, store.label if store else repository.location)
        # Patterns belong to each repository. The other options are the scan's, so the first one sets them.
        asked = (
            payload.model_copy(update={"baseline": payload.baseline or "HEAD"}) if payload.staged else payload
        )
        named = own.options.baseline
        if kind != "folder" and not (self._options or asked.baseline):
            named = _default_branchs_baseline(repository, store or repository.open(), prefix, commit) or named
        ref = self._options.baseline if self._options else asked.baseline or named
        history, base, invalid = repository.open(ref) if ref else None, None, None
        merging = revisions.merge_heads(place) if payload.staged else []
        # Before the first commit there is no HEAD, and all that is staged is new.
        if ref and history and not (payload.staged and ref == "HEAD" and history.find(ref) is None):
            base = revisions.merge_base(history, ref, None if payload.staged else commit, *merging)
            try:
                at_base = configured(place, prefix, base, f"{history.label} at {base[:12]}")
            except InvalidInput as error:  # refusing would refuse the change that repairs it
                at_base, invalid = Configured(Options()), str(error)
            in_force = _with_gates_of(own, at_base, named)
        options = self._options or asked.over(in_force.options)
        if options.fail_on_new and not options.baseline:
            raise InvalidInput("--fail-on-new needs a ref to compare with: add --baseline REF")
        registered = repositories.get(repository.name).excludes if repository.registered else ()
        rules = Rules(
            Patterns([*registered, *payload.exclude], in_force.options.exclude, in_force.prefix),
            Patterns(payload.test_patterns, in_force.options.test_patterns, in_force.prefix),
            skip_tests=options.tests == "skip",
            prefix=prefix,
        )
        if history and base:
            self._base.add_commit(number, history, base, rules)
            if prefix:  # code that was moved into the folder is not new
                gone = revisions.gone_from_outside(history, prefix, base, commit)
                self._base.add_entries(number, history, gone, rules)
        if store and commit:
            self._head.add_commit(number, store, commit, rules)
        else:
            self._head.add_folder(number, place, rules)
        if history and merging and ref == "HEAD":
            self._add_merged(history, merging, rules)
        self._options = options
        changed = in_force.options.model_dump() != own.options.model_dump()
        head = repository.open().find("HEAD") if kind == "work tree" and not store else None
        excludes = (*registered, *in_force.options.exclude)
        self.sources.append(
            Source(
                repository,
                commit,
                base,
                prefix=prefix,
                reconfigured=changed,
                head=head,
                excludes=excludes,
                baseline_error=invalid,
            )
        )

    def _add_merged(self, store: Store, commits: Sequence[str], rules: Rules) -> None:
        """Make the baseline all the parents' files. Of a file that is staged as one has it, only that one."""
        known = set(self._base.files)
        for commit in commits:
            parent = Inventory()
            parent.add_commit(0, store, commit, rules)
            known.update(parent.files)
        taken = {file.path: file for file in self._head.files if file in known}
        self._base.files = sorted(file for file in known if taken.get(file.path, file) == file)

    def plan(self) -> Plan:
        head, options = self._head, self._options or Options()
        names = Counter(source.repository.name for source in self.sources)
        missed = [*(skip for skip in head.skipped if not on_purpose(skip[2])), *head.unread]
        return Plan(
            sources=[
                _told_apart(source) if names[source.repository.name] > 1 else source
                for source in self.sources
            ],
            # A brakeline.toml with `across` still lets its repository be scanned alone.
            options=options if len(self.sources) > 1 else options.model_copy(update={"across": None}),
            files=head.files,
            baseline_files=self._base.files,
            # A skipped `node_modules` must not crowd the rarer reasons off the list.
            skipped=sorted(head.skipped, key=lambda skip: skip[2] in ("vendored", "excluded", "test code"))[
                : limits.LISTED_SKIPS
            ],
            skipped_count=len(head.skipped),
            unread=dict(sorted(Counter(language for _, _, language in head.unread).items())),
            missed=missed[: limits.LISTED_UNREAD],
            missed_count=len(missed),
            staged=self._payload.staged,
        )


def _default_branchs_baseline(
    repository: Repository, store: Store, prefix: str, commit: str | None
) -> str | None:
    """The baseline that the default branch's file names, if `commit` can be compared with it."""
    with suppress(Refuse, InvalidInput):
        trusted = configured(store.folder, prefix, default_branch.head(repository, store), store.label)
        if ref := trusted.options.baseline:
            revisions.merge_base(store, ref, commit)
            return ref
    return None


def _with_gates_of(change: Configured, base: Configured, baseline: str | None) -> Configured:
    """The baseline's options, so that a change cannot loosen its own gate. It may bring a new one."""
    brought = {name: getattr(change.options, name) for name in GATES if getattr(base.options, name) is None}
    brought["baseline"] = baseline
    return base._replace(options=base.options.model_copy(update=brought))


def _told_apart(source: Source) -> Source:
    repository = source.repository
    if repository.registered:
        return source
    return replace(source, repository=replace(repository, name=repository.location))


def _unchanged(folder: Path, file: File) -> bytes | None:
    try:
        content = read_file(folder, file.path)
    except OSError:
        return None
    return content if content_id(content) == file.content else None
