"""Decide which files of each repository are scanned, and why the others are not."""

import functools
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

from brakeline.errors import Refuse
from brakeline.pipeline.repos.git.store import Entry, Store, layout, work_tree_paths
from brakeline.pipeline.scan import limits
from brakeline.pipeline.scan.folders import folder_paths
from brakeline.pipeline.scan.identify import HEAD_BYTES, language_of, needs_head
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.pipeline.scan.patterns import Patterns
from brakeline.pipeline.scan.testcode import is_test_path

Skip = tuple[int, str, str]
"""A repository's number, a path and a reason."""

_BY_PATH = {
    "vendored": re.compile(
        r"(?:^|/)(?:node_modules|bower_components|_?vendor(?:ed)?|third[_-]?party|3rdparty|site-packages"
        r"|\.venv|\.tox|\.yarn|Pods)/"
    ),
    "minified": re.compile(r"[.-]min\.[cm]?js$|\.bundle\.js$"),
    "generated": re.compile(
        r"(?:_pb2(?:_grpc)?\.py|\.pb\.(?:go|cc|h)|[._]generated\.\w+|\.(?:g|[dD]esigner)\.cs)$"
        r"|(?:^|/)__generated__/"
    ),
}
_ANY_BY_PATH = re.compile("|".join(pattern.pattern for pattern in _BY_PATH.values()))
_search_folder = functools.lru_cache(1024)(_ANY_BY_PATH.search)
_ON_PURPOSE = (
    "excluded",
    "test code",
    "a symbolic link",
    "another repository",
    "the same file as",
    *_BY_PATH,
)


def on_purpose(reason: str) -> bool:
    """Whether a file skipped for this reason was meant to be left out. Any other counts as unread."""
    return reason.startswith(_ON_PURPOSE)


def not_own_code(path: str) -> str | None:
    """`vendored`, `minified` or `generated`, where the path alone says so."""
    folder, _, name = path.rpartition("/")
    if not (_search_folder(f"{folder}/") or _ANY_BY_PATH.search(name)):
        return None
    return next(reason for reason, pattern in _BY_PATH.items() if pattern.search(path))


class File(NamedTuple):
    repo: int
    path: str
    language: str
    content: str
    """The id that git gives this content."""
    size: int
    test: bool | None = None
    """What a pattern or the path says of all of it. With None, its inline tests are test code."""


@dataclass(frozen=True)
class Rules:
    """What one repository's settings say of its files."""

    excludes: Patterns = field(default_factory=Patterns)
    tests: Patterns = field(default_factory=Patterns)
    skip_tests: bool = False
    prefix: str = ""
    """The path to the scanned folder from the repository's root."""

    def is_test(self, path: str) -> bool | None:
        """As `File.test`."""
        said = self.tests.verdict(path)
        return (is_test_path(self.prefix + path) or None) if said is None else said

    def why_left_out(self, path: str) -> str | None:
        if self.excludes.verdict(path):
            return "excluded"
        return not_own_code(path) or ("test code" if self.skip_tests and self.is_test(path) else None)


def content_id(content: bytes) -> str:
    """Git's own id for a file, so that a folder, a work tree and a commit all share one cache."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


@dataclass
class Inventory:
    files: list[File] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    unread: list[Skip] = field(default_factory=list)
    """Files in languages that the scan cannot read, each with its language."""
    _size: int = 0
    _seen: dict[tuple[int, int], str] = field(default_factory=dict)

    def add_commit(self, repo: int, store: Store, commit: str, rules: Rules) -> None:
        self.add_entries(repo, store, sorted(store.tree(commit)), rules)

    def add_entries(self, repo: int, store: Store, entries: Sequence[Entry], rules: Rules) -> None:
        heads = _heads(store, entries)
        for path, kind, blob, size in entries:
            if kind == "submodule":
                self.skipped.append((repo, path, "another repository"))
            elif language := self._language(repo, path, heads.get(path, b""), rules):
                if kind == "link":
                    self.skipped.append((repo, path, "a symbolic link"))
                elif self._fits(repo, path, size):
                    self.files.append(File(repo, path, language, blob, size, rules.is_test(path)))

    def add_folder(self, repo: int, folder: Path, rules: Rules) -> None:
        paths: Iterable[str] = (
            work_tree_paths(folder) if layout(folder) == "work tree" else sorted(folder_paths(folder))
        )
        # Sizes come first, so that a scan past a limit is refused before any file is read.
        wanted: list[tuple[str, str]] = []
        for path in paths:
            try:
                facts = os.lstat(f"{folder}/{path}")
                head = _head(folder, path, facts)
            except (FileNotFoundError, NotADirectoryError):
                continue  # deleted, and not yet committed
            except OSError as error:
                self.skipped.append((repo, path, rules.why_left_out(path) or f"unreadable: {error.strerror}"))
                continue
            if stat.S_ISDIR(facts.st_mode):
                readable = os.access(folder / path, os.R_OK | os.X_OK)
                why = "another repository" if readable else rules.why_left_out(f"{path}/") or "unreadable"
                self.skipped.append((repo, path, why))
            elif language := self._language(repo, path, head, rules):
                if reason := self._why_not_read(path, facts):
                    self.skipped.append((repo, path, reason))
                elif self._fits(repo, path, facts.st_size, len(wanted)):
                    wanted.append((path, language))
        for path, language in wanted:
            try:
                content = read_file(folder, path)
            except OSError as error:
                self.skipped.append((repo, path, f"unreadable: {error.strerror}"))
            else:
                self.files.append(
                    File(repo, path, language, content_id(content), len(content), rules.is_test(path))
                )

    def _language(self, repo: int, path: str, head: bytes, rules: Rules) -> str | None:
        """The language of a file that is to be read. Any other source file is noted."""
        language = language_of(path, head)
        reason = language and rules.why_left_out(path)
        if language in BY_NAME:
            self.skipped += [(repo, path, reason)] if reason else []
            return None if reason else language
        self.unread += [(repo, path, language)] if language and not reason else []
        return None

    def _why_not_read(self, path: str, facts: os.stat_result) -> str | None:
        if stat.S_ISLNK(facts.st_mode):
            return "a symbolic link"
        if not stat.S_ISREG(facts.st_mode):
            return "not a regular file"
        # A hard link, or one scanned folder inside another.
        identity = (facts.st_dev, facts.st_ino)
        if facts.st_ino and identity in self._seen:
            return f"the same file as {self._seen[identity]}"
        self._seen[identity] = path
        return None

    def _fits(self, repo: int, path: str, size: int, pending: int = 0) -> bool:
        if size > limits.FILE_BYTES:
            self.skipped.append((repo, path, f"larger than {limits.FILE_BYTES // limits.MIB} MiB"))
            return False
        self._size += size
        if len(self.files) + pending >= limits.FILES or self._size > limits.SOURCE_BYTES:
            raise TooLarge(
                f"one scan reads at most {limits.FILES:,} source files and "
                f"{limits.SOURCE_BYTES // limits.MIB:,} MiB; exclude some, or scan fewer repositories at once"
            )
        return True


class TooLarge(Refuse):
    """The scan as a whole is past a limit, which is no one repository's failure."""


def _heads(store: Store, entries: Sequence[Entry]) -> dict[str, bytes]:
    """The start of each file whose name does not give its language."""
    wanted = [each for each in entries if each.kind == "file" and each.size and needs_head(each.path)]
    heads = {
        each.path: store.start(each.blob, HEAD_BYTES) for each in wanted if each.size > limits.FILE_BYTES
    }
    wanted = [each for each in wanted if each.path not in heads]
    sizes = accumulate(each.size for each in wanted)
    for _, batch in groupby(zip(wanted, sizes, strict=True), lambda pair: pair[1] // (32 * limits.MIB)):
        some = [each for each, _ in batch]
        for each, content in zip(some, store.blobs([each.blob for each in some]), strict=True):
            heads[each.path] = content[:HEAD_BYTES]
    return heads


def _head(folder: Path, path: str, facts: os.stat_result) -> bytes:
    return read_file(folder, path, HEAD_BYTES) if needs_head(path) and stat.S_ISREG(facts.st_mode) else b""


def read_file(folder: Path, path: str, most: int | None = None) -> bytes:
    """Never through a link, and never more than the limit, whatever the file became since it was listed."""
    descriptor = os.open(f"{folder}/{path}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        return os.read(descriptor, min(os.fstat(descriptor).st_size, most or limits.FILE_BYTES))
    finally:
        os.close(descriptor)


def shown(path: str) -> str:
    """A path as valid Unicode: a byte of a file name that is not UTF-8 is written as `\\xNN`."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")
