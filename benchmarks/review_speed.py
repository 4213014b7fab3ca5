"""The review's time on Django, with no model: whole processes, beside a scan of the same commit.

python -m benchmarks.review_speed [small] [large]
"""

import argparse
import ast
import json
import os
import random
import tempfile
from collections import Counter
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


def small(repo: GitRepo, home: Path, rounds: int) -> None:
    """Each round is a new change: a statement added to a function in 20 files, and a copy in 5 of them."""
    texts = {file: file.read_text() for file in sorted((repo.path / "django").rglob("*.py"))}
    files = [file for file, text in texts.items() if _functions(text)]
    reviews, scans, found = [], [], 0
    for seed in range(rounds + 1):
        repo.git("checkout", "--quiet", "-B", "change", "main")
        chosen = random.Random(seed).sample(files, 20 + _COPIED)
        for file in chosen[:20]:
            lines, last = texts[file].split("\n"), _functions(texts[file])[0].body[-1]
            lines.insert(last.lineno - 1, f"    audit({seed}, __name__)")
            file.write_text("\n".join(lines))
        for file, origin in zip(chosen, chosen[20:], strict=False):
            copy = ast.get_source_segment(texts[origin], _functions(texts[origin])[0])
            file.write_text(f"{file.read_text()}\n\n{copy}\n")
        repo.commit()
        run, report = _review(repo, home)
        if seed == 0:
            print(f"20 files, cold cache: {run}")
            continue
        reviews.append(run)
        scans.append(measure(corpora.brakeline("scan", repo.path, "--ref=change"), home))
        repeated = {each["path"] for each in report["findings"] if each["rule"] == "repeated-code"}
        found += sum(str(file.relative_to(repo.path)) in repeated for file in chosen[:_COPIED])
        print(f"  round {seed}: {run}; {dict(Counter(each['rule'] for each in report['findings']))}")
    print(f"20 files, warm cache: {typical(reviews)}; found {found} of {_COPIED * rounds} planted copies")
    print(f"a warm scan of the same commits: {typical(scans)}")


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
        repo = GitRepo(corpora.copy(corpora.CORPORA["django"], Path(scratch, "django")))
        repo.commit()
        for case in arguments.cases:
            {"small": small, "large": large}[case](repo, Path(scratch, "home"), arguments.rounds)
            print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
