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
_JVM_TEST = re.compile(r"(.*/)?(tests?|\w+Test)/.*\.(java|kt|groovy|scala)")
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


def _maven(files: Snapshot) -> list[Step]:
    if not any(map(_JVM_TEST.fullmatch, files.paths)):
        return []
    maven = _wrapper(files, "mvnw", ".mvn/wrapper/maven-wrapper.properties") or "mvn"
    # Java finds a home without asking HOME, and would keep its downloads in the worker's.
    command = f'{maven} --batch-mode --no-transfer-progress -Dmaven.repo.local="$HOME/.m2/repository" test'
    return [Step(command, tests_ran=r"Tests run: ([1-9]\d*), Failures: 0, Errors: 0, Skipped: (?!\1\b)\d+\D")]


def _gradle(files: Snapshot) -> list[Step]:
    if not any(map(_JVM_TEST.fullmatch, files.paths)):
        return []
    gradle = _wrapper(files, "gradlew", "gradle/wrapper/gradle-wrapper.jar") or "gradle"
    # Gradle says nothing of tests that pass, so its reports are printed.
    command = (
        f'export GRADLE_USER_HOME="$HOME/.gradle" && {gradle} --no-daemon --console=plain test && '
        "find . -path '*/test-results/*' -name 'TEST-*.xml' -exec grep -h '<testsuite ' {} +"
    )
    return [Step(command, tests_ran=r' tests="([1-9]\d*)" skipped="(?!\1")\d+" failures="0" errors="0"')]


def _wrapper(files: Snapshot, script: str, needs: str) -> str | None:
    """A commit made on Windows often lacks the script's mode."""
    return f"chmod +x {script} && ./{script}" if {script, needs} <= files.paths else None


_MANIFESTS: dict[tuple[str, ...], Callable[[Snapshot], list[Step]]] = {
    ("pyproject.toml",): _python,
    ("package.json",): _node,
    ("Cargo.toml",): _rust,
    ("go.mod",): _go,
    ("pom.xml",): _maven,
    ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"): _gradle,
}


def _steps(files: Snapshot, names: tuple[str, ...]) -> list[Step]:
    try:
        return _MANIFESTS[names](files) if files.paths.intersection(names) else []
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
        raise Refuse(f"{names[0]} at {files.commit[:12]} is not valid: {error}") from None


def infer(change: Snapshot, default: Snapshot) -> list[Step]:
    """The change's manifests say what to install, but it cannot drop a suite that the default branch has."""
    steps = []
    for names in _MANIFESTS:
        found = _steps(change, names)
        if not found and _steps(default, names):
            manifest = min(default.paths.intersection(names))
            raise Refuse(
                f"the default branch has tests for {manifest}, and this commit would run none of them"
            )
        steps += found
    if steps:
        return steps
    if present := [name for names in _MANIFESTS for name in names if name in change.paths]:
        raise Refuse(
            f"the steps inferred from {' and '.join(present)} would run no test; add one, or {_ADVICE}"
        )
    known = ", ".join(names[0] for names in _MANIFESTS)
    raise Refuse(f"there are no steps, and none of {known} to infer them from; {_ADVICE}")
