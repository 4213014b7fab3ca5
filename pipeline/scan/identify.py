"""Which language a file is in: by its suffix or, where that cannot say, by how it starts."""

import posixpath
import re

from brakeline.pipeline.scan.languages import BY_SUFFIX, UNREAD, suffix_of
from brakeline.pipeline.scan.source import decode

HEAD_BYTES = 8192

_SHEBANG = re.compile(r"#! *(?:\S*/env +(?:(?:-\S+|\w+=\S*) +)*)?(?:[^\s\[]*/)?([A-Za-z][A-Za-z-]{0,30})")
_INTERPRETERS = {
    program: language
    for language, programs in {
        "python": "python pypy uv", "javascript": "node nodejs bun zx", "typescript": "deno tsx ts-node",
        "shell": "sh ash bash dash ksh zsh bats", "ruby": "ruby", "php": "php", "kotlin": "kotlin",
        "scala": "scala scala-cli", "swift": "swift", "Perl": "perl", "R": "Rscript", "Lua": "lua",
    }.items()
    for program in programs.split()
}  # fmt: skip
_OBJECTIVE_C = re.compile(
    r"^\s*(?:#\s*(?:import|include)\b|@(?:interface|implementation|import)\b|/[/*])", re.M
)


def needs_head(path: str) -> bool:
    """Whether `language_of` needs the start of this file."""
    return "." not in posixpath.basename(path)[1:] or suffix_of(path) == ".m"


def language_of(path: str, head: bytes = b"") -> str | None:
    """A key of `BY_NAME`, the name of a language that the scan cannot read, or None for what is not code."""
    suffix = suffix_of(path)
    if suffix == ".m":
        return "Objective-C" if _OBJECTIVE_C.search(decode(head)) else "MATLAB"
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix].name
    if head and (shebang := _SHEBANG.match(decode(head[:300]))):
        return _INTERPRETERS.get(shebang[1], f"{shebang[1]} script")
    return UNREAD.get(suffix)
