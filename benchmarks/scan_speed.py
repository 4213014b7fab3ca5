"""The scan's time and memory beside jscpd's: whole processes, in turn, on the same files.

python -m benchmarks.scan_speed [tiny] [django] [webpack] [scale] [copies]
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import corpora
from brakeline.testing.repos import GitRepo

_FUNCTION = """\
def total_{n}(orders, rate):
    result = {{}}
    for order in orders:
        if order.amount > {n} and not order.cancelled:
            result[order.customer] = result.get(order.customer, 0) + order.amount * rate
    return sorted(result.items(), key=lambda pair: pair[1], reverse=True)
"""


class Run(NamedTuple):
    seconds: float
    cpu: float
    mib: float
    """The peak resident size of its largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu:.1f} CPU s, {self.mib:.0f} MiB"


def measure(command: list[str], home: Path | None = None) -> Run:
    environment = os.environ | ({"BRAKELINE_HOME": str(home)} if home else {})
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program has its bytecode
    started = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        peak, looked = 0, started
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            # The kernel's figure covers only descendants that were waited for, so look at the rest too.
            if time.perf_counter() - looked > 0.25:
                peak, looked = max(peak, _largest(process.pid)), time.perf_counter()
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read().decode()}")
    used = ended[2]
    return Run(seconds, used.ru_utime + used.ru_stime, max(peak, used.ru_maxrss * 1024) / 2**20)


def _largest(pid: int) -> int:
    with contextlib.suppress(psutil.NoSuchProcess):
        return max(
            (each.memory_info().rss for each in psutil.Process(pid).children(recursive=True)), default=0
        )
    return 0


def typical(runs: list[Run]) -> Run:
    seconds, cpu, mib = zip(*runs, strict=True)
    return Run(statistics.median(seconds), statistics.median(cpu), max(mib))


def scan(root: Path, home: Path, *, cold: bool) -> Run:
    """Cold means a new home: no ledger, and so no cache."""
    if cold:
        shutil.rmtree(home, ignore_errors=True)
    return measure(corpora.brakeline("scan", root, "--output", home.with_name("report.json")), home)


def summary(scratch: Path) -> dict[str, int]:
    found: dict[str, int] = json.loads((scratch / "report.json").read_text())["summary"]
    return found


def tiny(scratch: Path, rounds: int) -> None:
    print("--help:", typical([measure(corpora.brakeline("--help")) for _ in range(rounds)]))
    repo = GitRepo(scratch / "tiny")
    repo.commit({f"{name}.py": _FUNCTION.format(n=1) for name in "ab"})
    print("two files, cold:", typical([scan(repo.path, scratch / "home", cold=True) for _ in range(rounds)]))
    print(
        "two files, again:", typical([scan(repo.path, scratch / "home", cold=False) for _ in range(rounds)])
    )


def rescan(repo: GitRepo, home: Path, number: int) -> Run:
    """After a commit that adds a function to one of Django's files."""
    edited = repo.path / "django" / "utils" / "text.py"
    edited.write_text(edited.read_text() + _FUNCTION.format(n=number))
    repo.commit()
    return scan(repo.path, home, cold=False)


def compare(name: str, scratch: Path, peer: list[Run], scans: dict[str, list[Run]]) -> None:
    """Each run is set against the peer's of its round, or against the peer's only one."""
    print(f"{name}, {summary(scratch)['lines']:,} lines\n  jscpd: {typical(peer)}")
    for kind, runs in scans.items():
        ratio = statistics.median(ours.seconds / theirs.seconds for ours, theirs in zip(runs, cycle(peer)))
        print(f"  {kind}: {typical(runs)}, {ratio:.2f} times jscpd's time")


def django(scratch: Path, rounds: int) -> None:
    repo = corpora.repository(corpora.CORPORA["django"], scratch / "django")
    peer, cold, again = [], [], []
    for number in range(rounds):
        peer.append(measure(corpora.jscpd(repo.path, scratch / "jscpd")))
        cold.append(scan(repo.path, scratch / "home", cold=True))
        again.append(rescan(repo, scratch / "home", number))
    compare("Django", scratch, peer, {"cold": cold, "after a one-file commit": again})


def webpack(scratch: Path, rounds: int) -> None:
    repo = corpora.repository(corpora.CORPORA["webpack"], scratch / "webpack")
    peer, cold = [], []
    for _ in range(rounds):
        peer.append(measure(corpora.jscpd(repo.path, scratch / "jscpd")))
        cold.append(scan(repo.path, scratch / "home", cold=True))
    compare("webpack", scratch, peer, {"cold": cold})


def scale(scratch: Path, rounds: int) -> None:
    """The peer and the cold scan run once."""
    repo = corpora.repository(corpora.CORPORA["django"], scratch / "large", tenfold=True)
    peer = [measure(corpora.jscpd(repo.path, scratch / "jscpd"))]
    cold = [scan(repo.path, scratch / "home", cold=True)]
    again = [rescan(repo, scratch / "home", number) for number in range(rounds)]
    compare("Ten times Django", scratch, peer, {"cold": cold, "after a one-file commit": again})


def copies(scratch: Path, rounds: int) -> None:
    for count in (1000, 10_000):
        root = scratch / f"copies-{count}"
        root.mkdir()
        for file in range(count // 10):
            (root / f"m{file}.py").write_text("\n".join(_FUNCTION.format(n=file * 10 + n) for n in range(10)))
        run = typical([scan(root, scratch / "home", cold=True) for _ in range(rounds)])
        print(f"{count:,} copies of one function: {run}; groups: {summary(scratch)['groups']}")


if __name__ == "__main__":
    measures = {each.__name__: each for each in (tiny, django, webpack, scale, copies)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measures", nargs="*", default=["tiny", "django"], help=", ".join(measures))
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} before")
    for name in given.measures:
        with tempfile.TemporaryDirectory() as folder:
            measures[name](Path(folder), given.rounds)
