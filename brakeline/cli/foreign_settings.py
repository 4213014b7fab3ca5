"""The working folder of `scan` and `review` is often somebody else's code, and so is its `.env`."""

import sys
from pathlib import Path

import webencodings

from brakeline import settings
from brakeline.pipeline.git.command import attempt
from brakeline.pipeline.git.locations import checked_ref


def is_committed(unless_as_in: str | None = None) -> bool:
    """Whether git tracks a `.env` here that has settings, other than one that is as it was at that ref."""

    def git_agrees(*args: str) -> bool:
        return attempt(*args, "--", ".env", cwd=Path.cwd()).returncode == 0

    file = Path(".env")
    if not file.is_file() or settings.PREFIX not in webencodings.decode(file.read_bytes(), "utf-8")[0]:
        return False
    return git_agrees("ls-files", "--error-unmatch") and not (
        unless_as_in and git_agrees("diff", "--quiet", checked_ref(unless_as_in))
    )


def distrust() -> None:
    """A scan needs none of the user's pipelines, so it imports nothing that a `.env` names."""
    settings.leave_out_of_dotenv("IMPORTS")
    if is_committed():
        settings.leave_out_of_dotenv("")
        print("brakeline: the .env in this folder is committed, so its settings are ignored", file=sys.stderr)
