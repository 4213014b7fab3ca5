"""Recall on planted copies, beside jscpd; and groups to label: a random sample, or each top 20.

python -m benchmarks.scan_accuracy recall [CORPUS...]
python -m benchmarks.scan_accuracy sample [CORPUS...]
python -m benchmarks.scan_accuracy top [PROJECT...]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from benchmarks import corpora
from benchmarks.scan_planting import EDITS, Place, Plant, plant

HELD_OUT = ["scikit-learn", "mongoose", "react-native-svg", "libsass"]
"""No rule or threshold was tuned on these."""


def scan(root: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as home:
        command = corpora.brakeline("scan", root, "--format", "json")
        done = subprocess.run(
            command, env=os.environ | {"BRAKELINE_HOME": home}, capture_output=True, check=True
        )
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def our_groups(report: dict[str, Any]) -> list[list[Place]]:
    return [
        [Place(member["path"], member["start_line"], member["end_line"]) for member in group["members"]]
        for group in report["groups"]
    ]


def peer_groups(root: Path) -> list[list[Place]]:
    """jscpd reports pairs. Those that share a place count as one group, as they would here."""
    with tempfile.TemporaryDirectory() as output:
        subprocess.run(corpora.jscpd(root, Path(output)), capture_output=True, check=True)
        pairs = json.loads(Path(output, "jscpd-report.json").read_text())["duplicates"]
    partners = defaultdict(list)
    for pair in pairs:
        a, b = (
            Place(side["name"], side["start"], side["end"])
            for side in (pair["firstFile"], pair["secondFile"])
        )
        partners[a].append(b)
        partners[b].append(a)
    return [[place, *others] for place, others in partners.items()]


def missed(plants: list[Plant], groups: list[list[Place]]) -> list[Plant]:
    """A hit needs 70% of the lines of both sides, in groups that link the two."""
    by_path = defaultdict(list)
    for group in groups:
        for path in {place.path for place in group}:
            by_path[path].append(group)

    def found(planted: Plant) -> bool:
        sides = (planted.original, planted.copy)
        covered: list[set[int]] = [set(), set()]
        for group in by_path[planted.copy.path]:
            lines = [_overlap(side, group) for side in sides]
            if all(lines):
                covered = [old | new for old, new in zip(covered, lines, strict=True)]
        return all(
            len(got) >= 0.7 * (side.last - side.first + 1) for got, side in zip(covered, sides, strict=True)
        )

    return [planted for planted in plants if not found(planted)]


def _overlap(side: Place, group: list[Place]) -> set[int]:
    return {
        line
        for place in group
        if place.path == side.path
        for line in range(max(place.first, side.first), min(place.last, side.last) + 1)
    }


def recall(names: list[str], each: int, seed: int) -> None:
    print(f"| corpus | planted | {' | '.join(EDITS)} |\n|{' --- |' * (len(EDITS) + 2)}")
    totals: list[Counter[str]] = [Counter(), Counter(), Counter()]
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            corpus = corpora.CORPORA[name]
            root = corpora.copy(corpus, Path(scratch, name))
            plants = plant(root, corpus.suffix, each, seed, corpus.planted_in)
            lists = [plants, missed(plants, our_groups(scan(root))), missed(plants, peer_groups(root))]
        counts = [Counter(planted.edit for planted in some) for some in lists]
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
        _row(name, *counts)
    _row("all", *totals)


def _row(name: str, planted: Counter[str], ours: Counter[str], theirs: Counter[str]) -> None:
    cells = [
        f"{1 - ours[edit] / planted[edit]:.1%} ({1 - theirs[edit] / planted[edit]:.1%})" for edit in EDITS
    ]
    print(f"| {name} | {planted.total()} | {' | '.join(cells)} |", flush=True)


def sample(names: list[str], size: int, seed: int) -> None:
    """The same number of groups from each corpus, each shown as its first and its last copy."""
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            root = corpora.copy(corpora.CORPORA[name], Path(scratch, name))
            for group in random.Random(seed).sample(scan(root)["groups"], size // len(names)):
                print(f"=== {name} {group['id']} {group['kind']} x{group['copies']}")
                for member in (group["members"][0], group["members"][-1]):
                    lines = (root / member["path"]).read_text().split("\n")
                    print(f"--- {member['path']}:{member['start_line']}-{member['end_line']}")
                    print("\n".join(lines[member["start_line"] - 1 : member["end_line"]]))


def top(names: list[str], size: int, _: int) -> None:
    """Each project's first groups, with up to four copies each and nothing of the scan's opinion of them."""
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            root = corpora.copy(corpora.PROJECTS[name], Path(scratch, name))
            report = scan(root)
            risky = sum(group["suggestion"]["risk"] == "high" for group in report["groups"])
            print(name, report["summary"], f"high risk: {risky}", file=sys.stderr)
            for rank, group in enumerate(report["groups"][:size], 1):
                print(f"=== {name} {rank} {group['id']}, {group['copies']} copies")
                for number, member in enumerate(group["members"][:12]):
                    print(f"--- {member['path']}:{member['start_line']}-{member['end_line']}")
                    lines = (root / member["path"]).read_text().split("\n")
                    if number < 4:
                        print("\n".join(lines[member["start_line"] - 1 : member["end_line"]]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    measures = {
        "recall": (recall, HELD_OUT, 100),
        "sample": (sample, HELD_OUT, 100),
        "top": (top, list(corpora.PROJECTS), 20),
    }
    parser.add_argument("measure", choices=measures)
    parser.add_argument("corpora", nargs="*", help=", ".join([*corpora.CORPORA, *corpora.PROJECTS]))
    parser.add_argument("--count", type=int, help="copies of each kind, or groups to label")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    measure, usual, count = measures[given.measure]
    measure(given.corpora or usual, given.count or count, given.seed)
