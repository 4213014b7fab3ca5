"""Steps for a repository that names none, from its manifests."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import webencodings

from brakeline.errors import Refuse
from brakeline.pipeline.repos import repo_config
from brakeline.pipeline.repos.git.store import Store

_ADVICE = f"list the steps under [verify] in {repo_config.FILE_NAME} on the default branch"
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_PYTHON_TEST = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_REQUIREMENTS = re.compile(r"((dev|test)[-_])?requirements([-_](dev|tests?))?\.txt")
_DOES_NOTHING = re.compile(r"\s*((echo|printf|exit|true|:)(\s.*)?)?", re.DOTALL)
_NODE_INSTALLS = {
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
}


@dataclass(frozen=True)
class Step:
    """Test tools exit 0 when they find nothing to run, so an inferred one is judged by its output too."""

    command: str
    tests_ran: str | None = None  # a pattern that the output must hold
    none_ran: str | None = None  # for a tool that is not known: a pattern that it must not


class Snapshot:
    """The files of one commit."""

    def __init__(self, store: Store, commit: str) -> None:
        self._store, self.commit = store, commit
        self.paths = {entry.path for entry in store.tree(commit) if entry.kind == "file"}

    def parse(self, path: str, loads: Callable[[str], Any]) -> Any:
        content = self._store.read(self.commit, path, limit=repo_config.LIMIT) or b""
        return loads(webencodings.decode(content, "utf-8")[0])


def _python(files: Snapshot) -> list[Step]:
    manifest = files.parse("pyproject.toml", tomllib.loads)
    if not ("pytest" in manifest.get("tool", {}) or any(map(_PYTHON_TEST.fullmatch, files.paths))):
        return []
    project = manifest.get("project", {})
    extras = {
        name: each for name, each in project.get("optional-dependencies", {}).items() if name in _TEST_GROUPS
    }
    if "build-system" in manifest or "setup.py" in files.paths or (project and _has_src(files)):
        wanted = ["--editable", f".[{','.join(extras)}]" if extras else "."]
    else:  # an application: it is imported from where it is
        wanted = [*project.get("dependencies", []), *(name for extra in extras.values() for name in extra)]
    wanted += _grouped(manifest.get("dependency-groups", {}))
    wanted += [f"--requirement={path}" for path in sorted(filter(_REQUIREMENTS.fullmatch, files.paths))]
    return [
        Step(shlex.join(["python", "-m", "pip", "install", "--quiet", *dict.fromkeys([*wanted, "pytest"])])),
        Step("python -m pytest --verbosity=0 --color=no", tests_ran=r"\b[1-9][0-9]* passed"),
    ]


def _has_src(files: Snapshot) -> bool:
    return any(path.startswith("src/") for path in files.paths)


def _grouped(groups: dict[str, list[Any]]) -> list[str]:
    names, found = [name for name in _TEST_GROUPS if name in groups], []
    for name in names:  # it grows, by each group once at most
        for entry in groups[name]:
            if isinstance(entry, str):
                found.append(entry)
            elif entry["include-group"] not in names:
                names.append(entry["include-group"])
    return found


def _node(files: Snapshot) -> list[Step]:
    manifest = files.parse("package.json", json.loads)
    commands = re.split(r"&&|\|\||[;\n]", manifest.get("scripts", {}).get("test", ""))
    if all(map(_DOES_NOTHING.fullmatch, commands)):
        return []
    needs = any(manifest.get(name) for name in ("dependencies", "devDependencies", "workspaces"))
    install = next((how for lock, how in _NODE_INSTALLS.items() if lock in files.paths), "npm install")
    # What node --test, Jest, Vitest and Mocha say.
    none_ran = r"(?m)^\S+ pass 0$|No tests? (files )?found|^ *0 passing"
    return [*([Step(install)] if needs else []), Step(f"{install.split()[0]} test", none_ran=none_ran)]


def _rust(files: Snapshot) -> list[Step]:
    if not any(path.endswith(".rs") for path in files.paths):
        return []
    return [Step("cargo test --workspace", tests_ran=r"test result: ok\. [1-9]")]


def _go(files: Snapshot) -> list[Step]:
    if not any(path.endswith("_test.go") for path in files.paths):
        return []
    return [Step("go test -v ./...", tests_ran="--- PASS: ")]


_MANIFESTS = {"pyproject.toml": _python, "package.json": _node, "Cargo.toml": _rust, "go.mod": _go}


def _steps(files: Snapshot, manifest: str) -> list[Step]:
    try:
        return _MANIFESTS[manifest](files) if manifest in files.paths else []
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
        raise Refuse(f"{manifest} at {files.commit[:12]} is not valid: {error}") from None


def infer(change: Snapshot, default: Snapshot) -> list[Step]:
    """The change's manifests say what to install, but it cannot drop a suite that the default branch has."""
    steps = []
    for manifest in _MANIFESTS:
        found = _steps(change, manifest)
        if not found and _steps(default, manifest):
            raise Refuse(
                f"the default branch has tests for {manifest}, and this commit would run none of them"
            )
        steps += found
    if steps:
        return steps
    if present := [manifest for manifest in _MANIFESTS if manifest in change.paths]:
        raise Refuse(
            f"the steps inferred from {' and '.join(present)} would run no test; add one, or {_ADVICE}"
        )
    raise Refuse(f"there are no steps, and none of {', '.join(_MANIFESTS)} to infer them from; {_ADVICE}")
