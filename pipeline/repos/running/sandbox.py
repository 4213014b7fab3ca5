"""The bubblewrap command line. What it does not list is absent from the sandbox."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from brakeline.pipeline.repos.running.environment import TOOLCHAIN_HOMES, search_path
from brakeline.pipeline.repos.settings import repos_settings
from brakeline.settings import settings

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
# What a program on the PATH needs from beside its own folder. The rest may be somebody's home.
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include", "pyvenv.cfg", "version", "versions")
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_PROBE_SECONDS = 30


def _program() -> str | None:
    return shutil.which("bwrap", path=os.pathsep.join(search_path()))


def problem() -> str | None:
    """Why the sandbox does not work on this machine, or None. Found by starting one."""
    if _program() is None:
        return "bubblewrap (`bwrap`) is not installed"
    try:
        tried = subprocess.run(
            [*wrapper([], {}, network=False), "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={},
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap cannot start a sandbox ({type(error).__name__})"
    said = " ".join(tried.stderr.decode(errors="replace").split())
    return f"bubblewrap cannot start a sandbox ({said or tried.returncode})" if tried.returncode else None


def _readable(variables: Mapping[str, str]) -> list[Path]:
    wanted = [
        *_SYSTEM,
        sys.base_prefix,
        os.path.realpath(sys.base_prefix),
        *repos_settings().verify_sandbox_paths,
    ]
    wanted += [variables[name] for name in TOOLCHAIN_HOMES if name in variables]
    wanted.append(os.path.realpath("/etc/resolv.conf"))  # often a link into /run
    for entry in search_path():
        wanted += [entry, *(str(Path(entry).parent / name) for name in _BESIDE_PROGRAMS)]
    found = {Path(os.path.normpath(path)) for path in wanted if os.access(path, os.R_OK)}
    found = {path for path in found if path.is_absolute() and path.name}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _showing(secret: Path, readable: Sequence[Path]) -> Iterator[Path]:
    """Each place in the sandbox where `secret` would appear."""
    real = secret.resolve()
    for path in readable:
        if real.exists() and real.is_relative_to(path.resolve()):
            yield path / real.relative_to(path.resolve())


def wrapper(writable: Sequence[Path], variables: Mapping[str, str], network: bool) -> list[str]:
    """What goes before a command to run it in the sandbox. Every path is the same inside as outside."""
    chosen, readable = settings(), _readable(variables)
    homes = {chosen.home.resolve(), *_showing(chosen.home, readable)}
    mounts: list[tuple[object, ...]] = [("--proc", "/proc"), ("--dev", "/dev"), ("--tmpfs", "/tmp")]  # noqa: S108
    mounts += [("--ro-bind", path, path) for path in readable]
    for secret in filter(Path.is_file, (Path(".env"), *repos_settings().key_files())):
        mounts += [("--ro-bind", os.devnull, place) for place in _showing(secret, readable)]
    mounts += [("--tmpfs", home) for home in homes]
    mounts += [("--bind", folder, folder) for folder in writable]
    mounts += [("--remount-ro", folder) for folder in (*homes, "/")]
    options = [*_ISOLATION, *(["--share-net"] if network else [])]
    return [_program() or "bwrap", *options, *(str(word) for mount in mounts for word in mount), "--"]
