"""Ask git what changed between two commits, and choose what is reviewed within the limits."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pathspec
import webencodings

from brakeline.errors import Refuse
from brakeline.pipeline.repos.git.command import ask, git
from brakeline.pipeline.repos.git.store import Store
from brakeline.pipeline.review import limits
from brakeline.pipeline.review.diff import FileDiff
from brakeline.pipeline.review.options import Config
from brakeline.pipeline.review.scopes import scopes
from brakeline.pipeline.scan.identify import language_of, needs_head
from brakeline.pipeline.scan.inventory import not_own_code, shown
from brakeline.pipeline.scan.languages import BY_NAME

_STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}
_NOT_FILES = {"120000": "a symbolic link", "160000": "a submodule"}
_LOCK_FILE = re.compile(r"(?:\.lock|-lock\.(?:json|yaml)|(?:^|/)(?:go\.sum|npm-shrinkwrap\.json))$")
_FILES_AT_ONCE = 500
_BYTES_AT_ONCE = 32 * limits.MIB
_SECTION = re.compile(r"^diff --git a/old/(\d+) .*\n(?:(?!@@|diff ).*\n)*", re.MULTILINE)


class _Entry(NamedTuple):
    file: FileDiff
    mode: str
    old_blob: str | None
    new_blob: str | None


def merge_base(store: Store, base: str, head: str) -> str:
    found, commit = ask("merge-base", base, head, cwd=store.folder)
    if found:
        return commit.decode().strip()
    shallow = git("rev-parse", "--is-shallow-repository", cwd=store.folder).strip() == b"true"
    advice = "; this clone is shallow, so run `git fetch --unshallow`" if shallow else ""
    raise Refuse(f"the base and the head have no commit in common in {store.label}{advice}")


def compare(store: Store, old: str, new: str, config: Config, scratch: Path) -> list[FileDiff]:
    """Every changed file, by path: with its patch, or with the reason that it was left out."""
    entries = _entries(store, old, new)
    skip = pathspec.GitIgnoreSpec.from_lines(config.skip)
    for entry in entries:
        entry.file.left_out = _why_skipped(entry, skip)
    wanted = [entry for entry in entries if entry.file.left_out is None]
    # When not everything fits, code goes before other text, and a deletion needs no reading.
    wanted.sort(key=lambda entry: (entry.new_blob is None, not _is_code(entry.file.path)))
    room = _Room(config)
    for some in _within_size(store, wanted, config):
        if room.files and room.lines:
            _add_patches(store, some, scratch, config.max_file_lines)
        for entry in some:
            room.admit(entry.file)
    for entry in entries:
        if entry.file.status == "deleted":
            entry.file.left_out, entry.file.by_design = "deleted", True
    return sorted((entry.file for entry in entries), key=lambda file: file.path)


def _entries(store: Store, old: str, new: str) -> list[_Entry]:
    options = ("-r", "-z", "--raw", "--no-abbrev", "--find-renames", "-l3000", "--ignore-submodules=none")
    fields = iter(git("diff-tree", *options, old, new, cwd=store.folder).split(b"\0")[:-1])
    entries = []
    for facts in fields:
        old_mode, mode, old_blob, new_blob, letter = facts.decode().lstrip(":").split()
        status = _STATUSES.get(letter[0], "modified")
        old_path = shown(os.fsdecode(next(fields)))
        path = shown(os.fsdecode(next(fields))) if status == "renamed" else old_path
        had_content = status != "added" and old_mode not in _NOT_FILES
        blobs = (old_blob if had_content else None, None if status == "deleted" else new_blob)
        entries.append(_Entry(FileDiff(path, old_path, status), mode, *blobs))
    if len(entries) > limits.CHANGED_FILES:
        raise Refuse(
            f"the change touches {len(entries):,} files, over the limit of {limits.CHANGED_FILES:,}; "
            "check that the base is the right one"
        )
    return entries


def _is_code(path: str) -> bool:
    return language_of(path) is not None


def _why_skipped(entry: _Entry, skip: pathspec.GitIgnoreSpec) -> str | None:
    path = entry.file.path
    if entry.mode in _NOT_FILES:
        return _NOT_FILES[entry.mode]
    listed = skip.check_file(path).include
    if listed is not None:  # a `!pattern` brings back what is skipped by default
        return "skipped by brakeline.toml" if listed else None
    return "a lock file" if _LOCK_FILE.search(path) else not_own_code(path)


def _within_size(store: Store, entries: Sequence[_Entry], config: Config) -> Iterator[list[_Entry]]:
    """The entries whose content is small enough to read, a few hundred at a time."""
    blobs = [blob for entry in entries for blob in (entry.old_blob, entry.new_blob) if blob]
    listing = git(
        "cat-file", "--batch-check", cwd=store.folder, stdin="".join(f"{b}\n" for b in blobs).encode()
    )
    last_words = (line.split()[-1] for line in listing.splitlines())
    sizes = {blob: int(size) if size.isdigit() else 0 for blob, size in zip(blobs, last_words, strict=True)}
    some: list[_Entry] = []
    total = 0
    for entry in entries:
        size = max(sizes.get(blob or "", 0) for blob in (entry.old_blob, entry.new_blob))
        if size > config.max_file_bytes:
            entry.file.left_out = f"larger than max_file_bytes ({config.max_file_bytes:,})"
            entry.file.by_design = False
            continue
        some.append(entry)
        total += size
        if len(some) == _FILES_AT_ONCE or total > _BYTES_AT_ONCE:
            yield some
            some, total = [], 0
    yield some


def _add_patches(store: Store, entries: Sequence[_Entry], scratch: Path, most_lines: int) -> None:
    """Git compares the contents under numbers, away from the repository.

    There no name needs quoting, and neither a `.gitattributes` in the change nor anyone's git
    configuration can hide a file or run a program.
    """
    blobs = [blob for entry in entries for blob in (entry.old_blob, entry.new_blob) if blob]
    contents = dict(zip(blobs, store.blobs(blobs), strict=True))
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        for side in ("old", "new"):
            Path(folder, side).mkdir()
        for number, (file, _, *sides) in enumerate(entries):
            old, new = (webencodings.decode(contents[blob], "utf-8")[0] if blob else "" for blob in sides)
            file.script = needs_head(file.path) and language_of(file.path, new[:300].encode()) in BY_NAME
            if "\0" in new:
                file.left_out, file.by_design = "binary", not _is_code(file.path)
            else:
                Path(folder, "old", str(number)).write_bytes(b"" if "\0" in old else old.encode())
                Path(folder, "new", str(number)).write_bytes(new.encode())
        alone = dict.fromkeys(("GIT_DIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"), os.devnull)
        options = (
            "--no-index",
            "--text",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
            "--ignore-cr-at-eol",
        )
        _, diff = ask("diff", *options, "old", "new", cwd=Path(folder), env=alone | {"GIT_DIFF_OPTS": "-u3"})
    _, *parts = _SECTION.split(diff.decode(errors="replace"))
    for name, patch in zip(parts[::2], parts[1::2], strict=True):
        file, _, _, blob = entries[int(name)]
        file.patch = patch
        if blob and file.changed_lines <= most_lines:
            # Of a copy, since what a diff works out is kept, and this one may yet be left out.
            file.scopes = scopes(webencodings.decode(contents[blob], "utf-8")[0], replace(file).shown)


class _Room:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.files, self.lines, self._bytes = config.max_files, config.max_lines, limits.DIFF_BYTES

    def admit(self, file: FileDiff) -> None:
        if file.left_out is not None:
            return
        if why := self._why_not(file):
            file.patch, file.scopes, file.left_out, file.by_design = "", [], why, False
        else:
            self.files -= 1
            self.lines -= file.changed_lines
            self._bytes -= len(file.patch)

    def _why_not(self, file: FileDiff) -> str | None:
        config = self._config
        if not self.files:
            return f"past max_files ({config.max_files:,})"
        if file.changed_lines > config.max_file_lines:
            return f"more changed lines than max_file_lines ({config.max_file_lines:,})"
        if not self.lines or file.changed_lines > self.lines:
            return f"past max_lines ({config.max_lines:,})"
        if len(file.patch) > self._bytes:
            return f"past the limit of {limits.DIFF_BYTES // limits.MIB} MiB of diff"
        return None
