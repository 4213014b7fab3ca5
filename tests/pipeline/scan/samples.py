"""Code to copy in the scan's tests, and ways to scan it with no worker."""

import re

from brakeline.pipeline.scan import groups
from brakeline.pipeline.scan.corpus import Corpus
from brakeline.pipeline.scan.excerpts import add_code
from brakeline.pipeline.scan.findings import findings
from brakeline.pipeline.scan.fingerprint import fingerprints, sections
from brakeline.pipeline.scan.inventory import File, Rules, content_id
from brakeline.pipeline.scan.languages import BY_SUFFIX, suffix_of
from brakeline.pipeline.scan.matching import Criteria, find_copies
from brakeline.pipeline.scan.options import ScanPayload
from brakeline.pipeline.scan.plan import make_plan

TOTALS = """\
def totals(orders, rate):
    result = {}
    for order in orders:
        if order.amount > 100 and order.paid:
            fee = round(order.amount * rate, 2)
            result[order.customer] = result.get(order.customer, 0) + fee
    ranked = sorted(result.items(), key=second, reverse=True)
    log.info("ranked", count=len(ranked))
    return ranked
"""

EDITED = TOTALS.replace("    ranked =", "    check(result)\n    ranked =")

FETCH = """\
def fetch(session, url, attempts):
    while attempts:
        try:
            response = session.get(url, timeout=30)
        except OSError as error:
            attempts -= 1
            print("failed", error)
            continue
        if response.status == 404:
            raise LookupError(url)
        return json.loads(response.body)["data"]
"""

_BRACES = """\
{head} {{
    {let}total = 0;
    for ({let}at = 0; at < limit; at++) {{
        if (items[at] > 100 && items[at] % 2 == 0) {{
            total += weigh(items[at], 3);
        }} else {{
            total -= 1;
        }}
    }}
    report("done", total);
    return total * limit;
}}
"""
_JAVASCRIPT = _BRACES.format(head="function score(items, limit)", let="let ")
_TYPESCRIPT = _BRACES.format(head="function score(items: number[], limit: number): number", let="let ")
_C = _BRACES.format(head="int score(int *items, int limit)", let="int ")
_METHOD = _BRACES.format(head="int score(int[] items, int limit)", let="int ")


def _modern(head, loop):
    return re.sub(r"\(var at.*\)", loop, _BRACES.format(head=head, let="var ")).replace(";", "")


# For each suffix: what must come before the function, the function, and what must come after.
BY_LANGUAGE = {
    ".py": (
        "import os\n",
        "def score(items, limit):\n    total = 0\n    for at in range(limit):\n"
        "        if items[at] > 100 and items[at] % 2 == 0:\n            total += weigh(items[at], 3)\n"
        '        else:\n            total -= 1\n    report("done", total)\n    return total * limit\n',
        "",
    ),
    ".js": ("import a from 'a';\n", _JAVASCRIPT, ""),
    ".ts": ("import a from 'a';\n", _TYPESCRIPT, ""),
    ".tsx": (
        "import a from 'a';\n",
        _TYPESCRIPT.replace("total * limit", "<b id={limit}>{total} up</b>"),
        "",
    ),
    ".c": ("#include <stdio.h>\n", _C, ""),
    ".cpp": ("#include <vector>\n", _C.replace("int *items", "const std::vector<int> &items"), ""),
    ".java": ("class A {\n", _METHOD, "}\n"),
    ".cs": ("class A {\n", _METHOD, "}\n"),
    ".php": ("<?php\n", re.sub(r"\b(items|limit|total|at)\b", r"$\1", _JAVASCRIPT.replace("let ", "")), ""),
    ".go": (
        "package a\n",
        "func score(items []int, limit int) int {\n\ttotal := 0\n\tfor at := 0; at < limit; at++ {\n"
        "\t\tif items[at] > 100 && items[at]%2 == 0 {\n\t\t\ttotal += weigh(items[at], 3)\n\t\t}\n\t}\n"
        '\treport("done", total)\n\treturn total * limit\n}\n',
        "",
    ),
    ".rs": (
        "use std::fmt;\n",
        "fn score(items: &[i32], limit: usize) -> usize {\n    let mut total = 0;\n    for at in 0..limit {\n"
        "        if items[at] > 100 && items[at] % 2 == 0 {\n            total += weigh(items[at], 3);\n"
        '        }\n    }\n    report("done", total);\n    total * limit\n}\n',
        "",
    ),
    ".rb": (
        "require 'set'\n",
        "def score(items, limit)\n  total = 0\n  limit.times do |at|\n"
        "    if items[at] > 100 && items[at] % 2 == 0\n      total += weigh(items[at], 3)\n    else\n"
        '      total -= 1\n    end\n  end\n  report("done", total)\n  total * limit\nend\n',
        "",
    ),
    ".kt": ("import a.b\n", _modern("fun score(items: List<Int>, limit: Int): Int", "(at in 0..limit)"), ""),
    ".swift": ("import A\n", _modern("func score(items: [Int], limit: Int) -> Int", "at in 0..<limit"), ""),
    ".scala": (
        "object A {\n",
        _modern("def score(items: Seq[Int], limit: Int): Int =", "(at <- 0 until limit)").replace(
            "[at]", "(at)"
        ),
        "}\n",
    ),
    ".sh": (
        "#!/bin/bash\n",
        "score() {\n  local items=($1) limit=$2 total=0\n  for at in $(seq 0 $limit); do\n"
        '    if ((at > 100 && at % 2 == 0)); then\n      total=$((total + $(weigh "${items[$at]}" 3)))\n'
        '    fi\n  done\n  report "done" "$total"\n  return $((total * limit))\n}\n',
        "",
    ),
    ".vue": ('<script setup lang="ts" generic="T extends A<B>">\n', _TYPESCRIPT, "</script>\n<template/>\n"),
    ".svelte": ("<script>\n", _JAVASCRIPT, "</script>\n<p>{score(a, 1)}</p>\n"),
    ".astro": ("---\n", _TYPESCRIPT, "---\n<p>{score(a, 1)}</p>\n"),
}


def renamed(code, **names):
    """With variables renamed. Attributes and keyword arguments keep their names."""
    return re.sub(r"(?<![.\w])[a-z_]+\b(?!=[^=])", lambda found: names.get(found[0], found[0]), code)


def corpus(files):
    listed, parts = [], []
    for path, content in sorted(files.items()):
        data = content.encode() if isinstance(content, str) else content
        language = BY_SUFFIX[suffix_of(path)]
        listed.append(File(0, path, language.name, content_id(data), len(data), Rules().is_test(path)))
        parts.append(sections(*fingerprints([data], language)))
    return Corpus(listed, parts)


def find(files, **criteria):
    loaded = corpus(files)
    return groups.describe(loaded, find_copies(loaded, Criteria(**criteria)), ["repo"])


def plan_for(*repos, **options):
    return make_plan(ScanPayload(repos=list(map(str, repos)), **options))


def report_of(plan):
    found = findings(plan)
    add_code(plan, found)
    return {"schema": 1, "job_id": "scan-1", **found}


def scan(*repos, **options):
    """The whole report. It needs a ledger, for the cache."""
    return report_of(plan_for(*repos, **options))


def skips(report):
    return {skip["path"]: skip["reason"] for skip in report["skipped"]}


def places(group):
    return sorted((member["path"], member["start_line"], member["end_line"]) for member in group["members"])
