"""Celery's own integration tests, from its source distribution: plain, and with `protect` on every app.

python -m benchmarks.celery_suite [plain] [protected] [-- PYTEST ARGS]

The two run side by side, each on its own Redis. It also serves as the pytest plugin that adds the line.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.corpora import DOWNLOADS

VERSION = "5.7.0"
FILES = ["t/integration/test_tasks.py", "t/integration/test_canvas.py"]
TOOLS = DOWNLOADS / "celery-suite-tools"


def pytest_configure():
    import celery

    import brakeline

    plain = celery.Celery.__init__

    def protected(app, *args, **options):
        plain(app, *args, **options)
        brakeline.protect(app)

    celery.Celery.__init__ = protected


def fetch():
    source, pip = DOWNLOADS / f"celery-{VERSION}", [sys.executable, "-m", "pip", "--quiet"]
    if not source.exists():
        subprocess.run(
            [
                *pip,
                "download",
                "--no-deps",
                "--no-binary=celery",
                f"--dest={DOWNLOADS}",
                f"celery=={VERSION}",
            ],
            check=True,
        )
        subprocess.run(
            [*pip, "install", "--no-deps", f"--target={TOOLS}", "pytest-rerunfailures", "pytest-order"],
            check=True,
        )
        with tarfile.open(f"{source}.tar.gz") as archive:
            archive.extractall(DOWNLOADS, filter="data")
    return source


def outcomes(report):
    return {
        f"{case.get('classname').rpartition('integration.')[2]}::{case.get('name')}": next(
            (each.tag for each in case if each.tag in ("failure", "error", "skipped")), "passed"
        )
        for case in ElementTree.parse(report).iter("testcase")
    }


def main(modes, arguments):
    from tests.support.servers import Postgres, Redis
    from tests.support.site import open_site

    source, found = fetch(), {}
    with ExitStack() as stack:
        folder, postgres = Path(stack.enter_context(tempfile.TemporaryDirectory())), Postgres()
        stack.callback(postgres.remove)
        site = stack.enter_context(open_site(folder, postgres))
        for mode in modes:
            redis = site.adopt(Redis(folder))
            url = f"redis://127.0.0.1:{redis.port}/0"
            env = {
                "TEST_BROKER": url,
                "TEST_BACKEND": url,
                "REDIS_HOST": "127.0.0.1",
                "REDIS_PORT": str(redis.port),
            }
            env |= {
                "C_FORCE_ROOT": "1",
                "PYTHONPATH": os.pathsep.join(map(str, [TOOLS, Path(__file__).parents[1]])),
            }
            plugins = [
                "celery.contrib.pytest",
                "pytest_timeout",
                "pytest_rerunfailures",
                "pytest_order.plugin",
            ]
            plugins += ["benchmarks.celery_suite"] * (mode == "protected")
            command = [
                sys.executable,
                "-m",
                "pytest",
                "--disable-plugin-autoload",
                *(f"-p{each}" for each in plugins),
            ]
            command += ["-v", f"--junitxml={DOWNLOADS / mode}.xml", *FILES, *arguments]
            found[mode] = site.spawn(command, cwd=source, env=env)
        for mode, process in found.items():
            process.process.wait()
            (DOWNLOADS / f"{mode}.log").write_text(process.logs())
        while site.processes:
            site.processes.pop().teardown()
    results = {mode: outcomes(DOWNLOADS / f"{mode}.xml") for mode in ("plain", "protected")}
    for mode, each in results.items():
        print(mode, dict(Counter(each.values())))
    for name, outcome in results["protected"].items():
        if outcome != "passed" and results["plain"].get(name) == "passed":
            print(f"passes plain, but not protected: {name} ({outcome})")


if __name__ == "__main__":
    given = [*sys.argv[1:], "--"]
    main(given[: given.index("--")] or ["plain", "protected"], given[given.index("--") + 1 : -1])
