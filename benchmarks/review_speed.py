"""The review's time on Django, with no model: whole processes, beside a scan of the same commit.

python -m benchmarks.review_speed [small] [scale] [large]
"""

import argparse
import ast
import json
import os
import random
import statistics
import tempfile
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks import corpora
from benchmarks.scan_speed import Run, measure, typical
from brakeline.testing.repos import GitRepo

_COPIED = 5
_RAISED = "[review]\nmax_files = 5000\nmax_lines = 200000\n"


def _functions(text: str) -> list[ast.FunctionDef]:
    """Those at the top level that have a good deal of logic."""
    top = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    return [node for node in top if sum(isinstance(each, ast.stmt) for each in ast.walk(node)) >= 15]


def _review(repo: GitRepo, home: Path) -> tuple[Run, dict[str, Any]]:
    report = home.with_name("review.json")
    run = measure(
        corpora.brakeline("review", repo.path, "--base=main", "--no-model", "--output", report), home
    )
    return run, json.loads(report.read_text())


def _change(repo: GitRepo, seed: int) -> list[Path]:
    """Commit a statement added to a function in 20 of Django's files, and a copy in the 5 that it returns."""
    repo.git("checkout", "--quiet", "-B", "change", "main")
    files = sorted((repo.path / "django").rglob("*.py"))
    random.Random(seed).shuffle(files)
    chosen = list(islice((file for file in files if _functions(file.read_text())), 20 + _COPIED))
    for file in chosen[:20]:
        lines = file.read_text().split("\n")
        lines.insert(_functions(file.read_text())[0].body[-1].lineno - 1, f"    audit({seed}, __name__)")
        file.write_text("\n".join(lines))
    for file, origin in zip(chosen, map(Path.read_text, chosen[20:]), strict=False):
        file.write_text(f"{file.read_text()}\n\n{ast.get_source_segment(origin, _functions(origin)[0])}\n")
    repo.commit()
    return chosen[:_COPIED]


def small(repo: GitRepo, home: Path, rounds: int) -> None:
    """Each round is a new change."""
    reviews, scans, found = [], [], 0
    for seed in range(rounds + 1):
        planted = _change(repo, seed)
        run, report = _review(repo, home)
        scan = measure(corpora.brakeline("scan", repo.path, "--ref=change"), home)
        if seed == 0:
            print(f"20 files, cold cache: {run}")
            continue
        reviews.append(run)
        scans.append(scan)
        repeated = {each["path"] for each in report["findings"] if each["rule"] == "repeated-code"}
        found += sum(str(file.relative_to(repo.path)) in repeated for file in planted)
        print(f"  round {seed}: {run}; {dict(Counter(each['rule'] for each in report['findings']))}")
    print(f"20 files, warm cache: {typical(reviews)}; found {found} of {_COPIED * rounds} planted copies")
    print(f"a warm scan of the same commits: {typical(scans)}")


def scale(repo: GitRepo, home: Path, rounds: int) -> None:
    """The same changes on Django and on ten times the code, in turn. The first review fills the cache."""
    tenfold = corpora.repository(corpora.CORPORA["django"], home.with_name("tenfold"), tenfold=True)
    one, ten = [], []
    for seed in range(100, 101 + rounds):
        for each, runs in ((repo, one), (tenfold, ten)):
            _change(each, seed)
            runs.append(_review(each, home.with_name(f"{each.path.name}-home"))[0])
    ratio = statistics.median(
        ours.seconds / theirs.seconds for ours, theirs in zip(ten[1:], one[1:], strict=True)
    )
    print(f"20 files, cold cache, ten times the code: {ten[0]}")
    print(f"20 files, warm cache, Django: {typical(one[1:])}")
    print(f"20 files, warm cache, ten times the code: {typical(ten[1:])}, {ratio:.2f} times Django's time")


def large(repo: GitRepo, home: Path, rounds: int) -> None:
    """A line added to every file, and new files up to 3,000."""
    for name, config in (("the default limits", ""), ("the highest limits", _RAISED)):
        repo.git("checkout", "--quiet", "main")
        repo.commit({"brakeline.toml": config})
        repo.git("checkout", "--quiet", "-B", "change")
        files = sorted(repo.path.rglob("*.py"))
        for number in range(3000):
            file = files[number] if number < len(files) else repo.path / f"new_{number}.py"
            with file.open("a") as opened:
                opened.write(f"REVISION = {number + len(config)}\n")
        repo.commit()
        run, report = _review(repo, home)
        left_out = dict(Counter(each["reason"] for each in report["not_reviewed"]))
        summary = report["summary"]
        print(f"{summary['changed_files']:,} files, {name}: {run}; read {summary['files']:,}, not {left_out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["small", "large"])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        repo = corpora.repository(corpora.CORPORA["django"], Path(scratch, "django"))
        for case in arguments.cases:
            {"small": small, "scale": scale, "large": large}[case](
                repo, Path(scratch, "home"), arguments.rounds
            )
            print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
