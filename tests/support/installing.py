"""Installs packages into a virtual environment of a test's own, with no network."""

import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

HERE = Path(sysconfig.get_path("purelib"))


def _with_dependencies(requirements, found, extra=""):
    for each in map(Requirement, requirements):
        if each.marker is None or each.marker.evaluate({"extra": extra}):
            for wanted in ("", *each.extras):
                if (key := (canonicalize_name(each.name), wanted)) not in found:
                    found.add(key)
                    _with_dependencies(metadata.requires(each.name) or (), found, wanted)
    return {name for name, _ in found}


def install(site, *wanted, dependencies):
    """Returns its `bin`. It has `wanted`, and of this environment only `dependencies` and theirs."""
    venv = site.folder / "venv"
    site.call([sys.executable, "-m", "venv", "--without-pip", venv])
    (packages,) = venv.glob("lib/*/site-packages")
    for name in _with_dependencies(dependencies, set()):
        for top in {file.parts[0] for file in metadata.files(name)} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(HERE / top)
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--ignore-installed"]
    site.call([venv / "bin/python", "-m", "pip", "install", *options, *wanted], env={"PYTHONPATH": str(HERE)})
    return venv / "bin"
