"""The working folder of `scan` and `review` is often somebody else's code, and so is its `.env`."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import webencodings

from brakeline import settings
from brakeline.errors import BrakelineError, InvalidInput, Refuse
from brakeline.escaping import printable
from brakeline.pipeline.repos.git.command import attempt, complaint
from brakeline.pipeline.repos.git.locations import checked_ref
from brakeline.pipeline.repos.git.store import checkout_around


def _git(top: Path, *args: str, stdin: bytes = b"") -> bytes:
    """Not `command.git`, which reads the settings to word its errors. No repository around `top` answers."""
    done = attempt(*args, cwd=top, stdin=stdin, env={"GIT_CEILING_DIRECTORIES": str(top.parent)})
    if done.returncode != 0:
        raise Refuse(complaint(done))
    return done.stdout


def _is_tracked(top: Path, file: Path) -> bool:
    """By identity, since a link, or a file system that ignores case, gives a tracked file another name."""
    names = _git(top, "ls-files", "-z", "--recurse-submodules")
    if _git(top, "rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--"):
        names += _git(top, "ls-tree", "-z", "-r", "--name-only", "HEAD")  # a lost index lists nothing
    ours, folder = (file.lstat(), file.stat()), os.fsencode(top)
    for name in set(names.split(b"\0")):
        with suppress(OSError):
            found = os.lstat(folder + b"/" + name)
            if any(os.path.samestat(found, each) for each in ours):
                return True
    return False


def _is_as_in(top: Path, file: Path, ref: str) -> bool:
    wanted = os.fsencode(f"{checked_ref(ref)}:{file.relative_to(top)}\n")
    there = _git(top, "cat-file", "--batch-check=%(objectname)", "--follow-symlinks", stdin=wanted)
    return there == _git(top, "hash-object", "--", str(file))


def _objection(trusted_ref: Callable[[], str | None] = lambda: None) -> str | None:
    """Why the `.env` here may not be used, if it has settings. It may if it is as at the trusted ref."""
    file = Path.cwd() / ".env"
    try:
        if not file.is_file() or settings.PREFIX not in webencodings.decode(file.read_bytes(), "utf-8")[0]:
            return None
        top = checkout_around(file.parent)
        if top is None and "GIT_DIR" in os.environ:
            raise Refuse("GIT_DIR names a repository outside this folder; unset it")
        if top is None or not _is_tracked(top, file):
            return None
        if (ref := trusted_ref()) and _is_as_in(top, file, ref):
            return None
    except (BrakelineError, OSError) as error:
        return f"git cannot tell whether the .env in this folder came with the code ({error})"
    return "the .env in this folder is committed"


def refuse(trusted_ref: Callable[[], str | None]) -> None:
    """In CI this folder is the change itself, and a `.env` that it committed could send a token anywhere."""
    if objection := _objection(trusted_ref):
        settings.leave_out_of_dotenv("")  # reporting an error reads the settings
        raise InvalidInput(
            f"{objection}, so the change under review could have written its BRAKELINE_ variables; "
            "run from another folder, or move them to the environment"
        )
    _leave_django_out()


def _leave_django_out() -> None:
    """Its settings module is the change's own code. It stays for those who ask for the project's code."""
    module = None if "django.conf" in sys.modules else os.environ.pop("DJANGO_SETTINGS_MODULE", None)
    if module and settings.settings().imports:
        os.environ["DJANGO_SETTINGS_MODULE"] = module


def distrust() -> None:
    """A scan needs none of the user's pipelines, so it imports nothing that a `.env` names."""
    settings.leave_out_of_dotenv("IMPORTS")
    if objection := _objection():
        settings.leave_out_of_dotenv("")
        print(printable(f"brakeline: {objection}, so its settings are ignored"), file=sys.stderr)
    _leave_django_out()
