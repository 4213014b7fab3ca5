"""Code that no suffix announces, or that lies inside something else: scripts, notebooks and macros."""

import json

import pytest

from brakeline.pipeline.scan.formats import render
from tests.pipeline.scan.samples import BY_LANGUAGE, FETCH, TOTALS, find, places, renamed, scan

SCRIPT = BY_LANGUAGE[".js"][1]
C_BODY = BY_LANGUAGE[".c"][1].partition("\n")[2]


def notebook(*cells, indent=1, language="python"):
    shown = [{"output_type": "display_data", "data": {"application/json": {"source": ["other"]}}}]
    listed = [{"cell_type": "markdown", "source": TOTALS.splitlines(True)}] + [
        {"cell_type": "code", "outputs": shown, "source": cell.splitlines(True)} for cell in cells
    ]
    return json.dumps({"cells": listed, "metadata": {"kernelspec": {"language": language}}}, indent=indent)


def test_a_components_scripts_match_plain_files_and_its_markup_is_not_read():
    page = f"<!-- <script>\n{SCRIPT}</script> -->\n<script src='a' />\n<pre>\n{SCRIPT}</pre>\n"
    [group] = find({"a.vue": f"{page}<script>let é</script>\n<script>\n{SCRIPT}</script>", "b.js": SCRIPT})
    assert places(group) == [("a.vue", 32, 43), ("b.js", 1, 12)]


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_is_reported_by_cell(module_site, git_repo, indent):
    saved = notebook("%%bash\nls (", "!pip install é\nif a:\n    %time f()", TOTALS, indent=indent)
    git_repo.write({"a.ipynb": saved, "b.py": TOTALS})
    report = scan(git_repo.path)
    [(cell, plain)] = [group["members"] for group in report["groups"]]
    assert (cell["cell"], cell["code"], "cell" in plain) == (4, TOTALS.rstrip(), False)
    assert report["summary"]["lines"] == 3 + 9 + 9
    assert "(cell 4)" in render(report, "html")
    if indent:
        lines = saved.split("\n")[cell["start_line"] - 1 : cell["end_line"]]
        assert "".join(json.loads(f"[{''.join(lines)}]")) == TOTALS


def test_no_copy_runs_from_one_cell_into_the_next():
    found = find(dict.fromkeys(["a.ipynb", "b.ipynb"], notebook(TOTALS, FETCH)))
    assert [[member["cell"] for member in group["members"]] for group in found] == [[2, 2], [3, 3]]


@pytest.mark.parametrize("ref", [None, "main"])
def test_a_file_is_read_or_counted_by_how_it_starts(module_site, git_repo, ref):
    unread = {
        "bin/report": ("#!/usr/bin/perl -w\n", "Perl"),
        "broken.ipynb": ("<<<<<<< HEAD\n{}", "not a notebook in format 4"),
        "fit.m": ("% Fit.\nfunction y = fit(x)\n", "MATLAB"),
        "main.tf": ("", "Terraform"),
        "stats.ipynb": (notebook("x <- 1", language="R"), "a notebook in R"),
        "view.m": ('#import "view.h"\n', "Objective-C"),
    }
    scripts = {
        "bin/a": f"#!/usr/bin/env -S python3.12 -u\n{TOTALS}",
        "v1.0/b": f"\ufeff#!/usr/bin/python\n{TOTALS}".replace("\n", "\r\n"),
        "LICENSE": TOTALS,
    }
    git_repo.commit(scripts | {path: content for path, (content, _) in unread.items()})
    report = scan(git_repo.path, ref=ref)
    assert list(map(places, report["groups"])) == [[("bin/a", 2, 10), ("v1.0/b", 2, 10)]]
    assert {each["path"]: each["reason"] for each in report["unread"]} == {
        path: reason for path, (_, reason) in unread.items()
    }


@pytest.mark.parametrize("header", ["SCORE(items, limit)", "SCORE"])
def test_a_macros_body_is_code(header):
    macro = f"#define {header} do {{\n{C_BODY.rstrip()} while (0)".replace("\n", " \\\n") + "\nint a;\n"
    other = renamed(macro, total="sum").replace("= 0; \\", "= 0; /* why */ \\").replace("int a;", "")
    [group] = find({"a.h": macro, "b.c": other})
    assert (group["kind"], places(group)) == ("renamed", [("a.h", 1, 12), ("b.c", 1, 12)])


def test_a_cuda_kernel_is_a_function():
    kernel = "__global__ void score(int *items, int limit) {\n  weigh<<<limit, 32>>>(items);\n" + C_BODY
    [group] = find({"a.cu": kernel, "b.cuh": kernel.replace("> 100", ">= 100")})
    assert [member["function"] for member in group["members"]] == ["score", "score"]
    assert places(group) == [("a.cu", 1, 13), ("b.cuh", 1, 13)]


def test_true_and_false_are_not_variables_in_kotlin():
    code = BY_LANGUAGE[".kt"][1].replace(", 3)", ", true)")
    [group] = find({"a.kt": code, "b.kt": code.replace("true", "false")})
    assert [each["kind"] for each in group["differences"]] == ["constant"]
