"""What a repository's commands start with: a few variables, an empty home, and a Python of their own."""

import importlib.util
import os
import sys
import sysconfig
import venv
from collections.abc import Iterable
from pathlib import Path

from brakeline.core.context import RUN_VARIABLE
from brakeline.settings import PREFIX

TOOLCHAIN_HOMES = ("GOROOT", "JAVA_HOME", "RUSTUP_HOME")
_KEPT = ("LANG", "LC_ALL", "TZ", RUN_VARIABLE, *TOOLCHAIN_HOMES)
_PIP = '#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n'


def search_path() -> list[str]:
    """The worker's PATH. A relative entry would let the checkout supply any program."""
    return [entry for entry in os.get_exec_path() if entry.startswith("/")]


def prepare(scratch: Path, passed: Iterable[str] = ()) -> dict[str, str]:
    """Fill the new folder `scratch`, and return the variables that point a command at it."""
    home, python = scratch / "home", scratch / "python"
    home.mkdir(parents=True)
    _make_python(python)
    defaults = {"LANG": "C.UTF-8", "CI": "true", "TERM": "dumb", "HOME": str(home)}
    defaults |= {"PIP_REQUIRE_VIRTUALENV": "true", "PIP_DISABLE_PIP_VERSION_CHECK": "true"}
    # Rustup would look for its toolchains in the empty home.
    if os.path.isdir(rustup := os.path.expanduser("~/.rustup")):  # noqa: PTH111, PTH112 - these never raise
        defaults["RUSTUP_HOME"] = rustup
    names = (name for name in (*_KEPT, *passed) if name in os.environ and not name.startswith(PREFIX))
    own_python = {"VIRTUAL_ENV": str(python), "PATH": os.pathsep.join([str(python / "bin"), *search_path()])}
    return defaults | {name: os.environ[name] for name in names} | own_python


def _make_python(folder: Path) -> None:
    """Installing pip takes seconds, which most commands would waste. It runs as well from its wheel."""
    venv.create(folder, symlinks=True)
    places = [sysconfig.get_config_var("WHEEL_PKG_DIR")]
    if (ensurepip := importlib.util.find_spec("ensurepip")) and ensurepip.origin:
        places.append(Path(ensurepip.origin).with_name("_bundled"))
    wheels = [wheel for place in places if place for wheel in Path(place).glob("pip-*.whl")]
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "pip.pth").write_bytes(b"".join(map(bytes, wheels[:1])))
    for name in ("pip", "pip3", f"pip3.{sys.version_info.minor}"):
        (folder / "bin" / name).write_text(_PIP)
        (folder / "bin" / name).chmod(0o755)
