"""What one scan reads: its repositories pinned to commits, their files, and the options in force."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from brakeline.errors import InvalidInput, Refuse
from brakeline.pipeline.repos import repo_config
from brakeline.pipeline.repos.git.command import GitFailed
from brakeline.pipeline.repos.git.store import layout
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.scan import limits, packing
from brakeline.pipeline.scan.inventory import File, Inventory, TooLarge, content_id, read_file
from brakeline.pipeline.scan.options import Options, ScanPayload

UNREACHABLE = (Refuse, InvalidInput, GitFailed)
"""What reading one repository can raise that says nothing of the others."""
_READ_AT_ONCE = 500


@dataclass(frozen=True)
class Source:
    """A repository as this scan sees it."""

    repository: Repository
    commit: str | None = None
    """None when the files are read from the folder as it is now."""
    baseline: str | None = None
    error: str | None = None
    """Why it could not be read."""


@dataclass
class Plan:
    sources: list[Source]
    options: Options = field(default_factory=Options)
    files: list[File] = field(default_factory=list)
    baseline_files: list[File] = field(default_factory=list)
    skipped: list[tuple[int, str, str]] = field(default_factory=list)
    skipped_count: int = 0
    unread: dict[str, int] = field(default_factory=dict)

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
            parts[name] = list(map(File._make, parts[name]))
        parts["skipped"] = list(map(tuple, parts["skipped"]))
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
        if folder is not None and payload.ref is None and layout(folder) != "bare":
            store, commit = None, None
            configured = repo_config.from_folder(folder, "scan", Options, repository.location)
        else:
            store = repository.open(payload.ref or "HEAD")
            commit = store.resolve(payload.ref or "HEAD")
            configured = repo_config.from_commit(store, commit, "scan", Options)
        # Excludes belong to each repository. The other options are the scan's, so the first one sets them.
        options = self._options or payload.over(configured)
        excludes = [
            *(configured.exclude if configured else ()),
            *(repositories.get(repository.name).excludes if repository.registered else ()),
            *payload.exclude,
        ]
        baseline = None
        if options.baseline:
            history = repository.open(options.baseline)
            baseline = history.resolve(options.baseline)
            self._base.add_commit(number, history, baseline, excludes)
        if store and commit:
            self._head.add_commit(number, store, commit, excludes)
        else:
            self._head.add_folder(number, Path(repository.location), excludes)
        self._options = options
        self.sources.append(Source(repository, commit, baseline))

    def plan(self) -> Plan:
        head, options = self._head, self._options or Options()
        names = Counter(source.repository.name for source in self.sources)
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
            skipped=sorted(head.skipped, key=lambda skip: skip[2] in ("vendored", "excluded"))[
                : limits.LISTED_SKIPS
            ],
            skipped_count=len(head.skipped),
            unread=dict(sorted((+head.unread).items())),
        )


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
