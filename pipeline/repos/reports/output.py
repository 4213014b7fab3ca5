"""Where a command's report goes: standard output, or the file that `--output` names."""

import os
import sys
from collections.abc import Collection
from pathlib import Path

from brakeline.errors import InvalidInput

_BY_SUFFIX = {".json": "json", ".html": "html", ".md": "markdown", ".sarif": "sarif"}


def format_for(output: Path | None, formats: Collection[str]) -> str:
    """The one of `formats` that the file's suffix says, or else text."""
    implied = _BY_SUFFIX.get(output.suffix.lower() if output else "", "text")
    return implied if implied in formats else "text"


def check_writable(output: Path) -> None:
    """Before the job, so that a mistyped path does not cost one."""
    if output.is_dir():
        raise InvalidInput(f"--output {output} is a folder; name a file")
    if not output.parent.is_dir() or not os.access(output if output.exists() else output.parent, os.W_OK):
        raise InvalidInput(f"cannot write {output}: its folder is missing, or it is read-only")


def write(text: str, output: Path | None) -> None:
    report = text.encode(errors="backslashreplace")
    if output is None:
        sys.stdout.buffer.write(report)
        sys.stdout.buffer.flush()
        return
    try:
        output.write_bytes(report)
    except OSError as error:
        raise InvalidInput(f"cannot write {output}: {error.strerror}") from None
