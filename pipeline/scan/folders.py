"""List the files of a folder that is not a git work tree, as git would."""

import os
from collections.abc import Iterator
from pathlib import Path

import pathspec

from brakeline.pipeline.scan.source import decode

_METADATA = (".git", ".hg", ".svn")

_Rules = list[tuple[str, pathspec.GitIgnoreSpec]]


def folder_paths(root: Path) -> Iterator[str]:
    """Every file and link that no `.gitignore` names, and every folder that cannot be opened."""
    pending: list[tuple[str, _Rules]] = [("", [])]
    while pending:
        prefix, rules = pending.pop()
        try:
            with os.scandir(root / prefix) as listing:
                entries = list(listing)
        except OSError:
            yield prefix.rstrip("/")
            continue
        if any(entry.name == ".gitignore" and entry.is_file(follow_symlinks=False) for entry in entries):
            rules = [(prefix, _patterns(root / prefix / ".gitignore")), *rules]
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            path = prefix + entry.name + "/" * is_folder
            if entry.name in _METADATA or _ignored(path, rules):
                continue
            if is_folder:
                pending.append((path, rules))
            else:
                yield path


def _patterns(file: Path) -> pathspec.GitIgnoreSpec:
    lines = decode(file.read_bytes()).split("\n") if os.access(file, os.R_OK) else []
    return pathspec.GitIgnoreSpec.from_lines(filter(_valid, lines))


def _valid(line: str) -> bool:
    """Git passes over a pattern that it cannot read."""
    try:
        pathspec.GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def _ignored(path: str, rules: _Rules) -> bool:
    """The deepest `.gitignore` with a word on the path decides."""
    for prefix, patterns in rules:
        verdict = patterns.check_file(path[len(prefix) :]).include
        if verdict is not None:
            return verdict
    return False
