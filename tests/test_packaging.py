"""Brakeline as it is installed, outside any checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from brakeline.testing import GitRepo

ROOT = Path(__file__).parents[1]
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


def built_wheel(source, site):
    site.call([sys.executable, "-m", "build", "--no-isolation", "--outdir", site.folder, source.path])
    (wheel,) = site.folder.glob("*.whl")  # built from the sdist
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name} == {
            "brakeline"
        }
    return wheel


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_installed_scan_runs_in_a_folder_that_has_its_own_tasks_py(source, site, origin):
    venv = site.folder / "venv"
    site.call([sys.executable, "-m", "venv", "--without-pip", venv])
    # The dependencies come from this environment. Its link to the checkout, a .pth file, does not.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    wanted = built_wheel(source, site) if origin == "wheel" else f"git+{source.url}"
    install = [
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--ignore-installed",
    ]
    site.call([venv / "bin/python", *install, wanted])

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
