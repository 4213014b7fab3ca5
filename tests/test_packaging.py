"""Brakeline as it is installed, outside any checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from itertools import chain
from pathlib import Path

import pytest

from brakeline.testing import GitRepo
from tests.support.installing import install

ROOT = Path(__file__).parents[1]
OWN_REVIEW = """
from brakeline.pipeline import Pipeline
Pipeline("review").phase(name="double")(lambda ctx, data: 2 * data)
"""
FUNCTION = """
def {name}(rows, limit):
    total = 0
    for row in rows:
        if row.amount > limit and row.currency == "EUR":
            total += row.amount * row.rate - row.discount
        elif row.amount < 0:
            raise ValueError(row.number)
    return round(total, 2)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the work tree as it is now, committed or not."""
    repo = GitRepo(tmp_path_factory.mktemp("source"))
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")[:-1]:
        if (ROOT / name).exists():
            (repo.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repo.path / name, follow_symlinks=False)
    repo.commit()
    return repo


def project_of(folder):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]


def installed(source, site, origin, folder="."):
    wanted = f"git+{source.url}#subdirectory={folder}"
    if origin == "wheel":
        site.call(
            [sys.executable, "-m", "build", "--no-isolation", "--outdir", site.folder, source.path / folder]
        )
        (wanted,) = site.folder.glob("*.whl")  # built from the sdist
        with zipfile.ZipFile(wanted) as archive:
            tops = {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name}
            assert tops == {"brakeline"}
    return install(site, wanted, dependencies=project_of(folder)["dependencies"]).parent


def test_the_slim_distribution_is_a_part_of_the_complete_one():
    slim, complete = project_of("packaging/slim"), project_of(".")
    assert (len(slim["dependencies"]) <= 12, slim["version"]) == (True, complete["version"])
    assert set(chain(slim["dependencies"], *slim["optional-dependencies"].values())) <= set(
        chain(complete["dependencies"], *complete["optional-dependencies"].values())
    )


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_slim_distribution_runs_a_pipeline_named_like_a_workload(source, site, origin):
    venv = installed(source, site, origin, "packaging/slim")
    (site.folder / "mine.py").write_text(OWN_REVIEW)

    def cli(*args, **options):
        return site.call([venv / "bin/brakeline", *args], imports="mine", **options)

    assert cli("submit", "review", "21", "--wait").stdout == "42\n"
    assert [path.name for path in venv.glob("lib/*/*/brakeline/pipeline/[!_]*")] == []
    assert "scan" not in cli("--help").stdout + cli("status").stdout + cli("prune").stdout
    for command, extra in [("web", "dashboard"), ("up", "dashboard"), ("flower", "flower")]:
        assert f"pip install 'brakeline-slim[{extra}]'" in cli(command, code=2).stderr
    # The complete distribution takes the same ledger on, and adds its tables.
    assert site.json("repo", "list", "--json") == []
    assert [job["status"] for job in site.json("jobs", "list", "--json")] == ["succeeded"]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_installed_scan_runs_in_a_folder_that_has_its_own_tasks_py(source, site, origin):
    venv = installed(source, site, origin)
    project = site.folder / "project"
    project.mkdir()
    for name in ("tasks", "pipeline", "beat_schedule"):
        (project / f"{name}.py").write_text("raise SystemExit('wrong module')\n" + FUNCTION.format(name=name))
    where = site.call(
        [venv / "bin/python", "-c", "import brakeline.tasks as t; print(t.__file__)"], cwd=project
    )
    assert Path(where.stdout.strip()).is_relative_to(venv)
    report = json.loads(site.call([venv / "bin/brakeline", "scan", ".", "--format=json"], cwd=project).stdout)
    assert [len(group["members"]) for group in report["groups"]] == [3]


def test_import_and_help_load_nothing_heavy(site):
    program = "import sys, brakeline, brakeline.cli; brakeline.cli.build(); print(*sys.modules)"
    loaded = set(site.call([sys.executable, "-c", program]).stdout.split())
    assert not loaded & {"celery", "sqlalchemy", "pydantic", "numpy", "tree_sitter", "fastapi", "httpx"}
    assert "scan" in site.cli("--help").stdout
    assert site.cli("--version").stdout.startswith("brakeline 0.")
