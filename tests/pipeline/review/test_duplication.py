"""Copies that a change brings or splits, from the real cache and with no worker."""

import json

import pytest

import brakeline
from brakeline.pipeline.review import batches, duplication
from tests.pipeline.review.driving import branch, change_of
from tests.pipeline.scan.samples import BY_LANGUAGE, EDITED, FETCH, TOTALS

pytestmark = pytest.mark.usefixtures("module_site")

ONE_COPY = "You changed one copy of this; the other is unchanged"
TWO = {"a.py": FETCH, "b.py": "LIMIT = 1\n" + FETCH}


def outcome(repo):
    change = change_of(repo)
    return duplication.examine(change, duplication.plan_for(change))


def found(repo, before, after):
    return [(each.path, each.line, each.title) for each in outcome(branch(repo, before, after)).findings]


@pytest.mark.parametrize(
    "copy",
    [
        TOTALS,
        TOTALS.replace("order", "item").replace("result", "sums"),
        EDITED,
        TOTALS.replace(".amount", ".value").replace(".paid", ".done").replace(".customer", ".owner"),
        TOTALS.replace("\n", "\r\n"),
    ],
    ids=["exact", "renamed", "near", "other attributes", "crlf"],
)
def test_a_new_copy_names_the_code_that_it_repeats(git_repo, copy):
    before = {"a.py": FETCH + "\n" + TOTALS, "other.py": "x = 1\n"}
    assert found(git_repo, before, {"b.py": "import os\n" + copy}) == [
        ("b.py", 2, "This repeats `a.py:13-21`")
    ]


def test_a_copy_says_how_it_differs(git_repo):
    [finding] = outcome(
        branch(git_repo, {"a.py": TOTALS}, {"b.py": TOTALS.replace("> 100", ">= 100")})
    ).findings
    assert "`>=` here for `>`" in finding.body


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, {"c.py": EDITED}), ({"c.py": EDITED}, {"c.py": EDITED.replace("> 100", "> 200")})],
    ids=["pasted", "edited"],
)
def test_a_finding_is_rated_by_the_closest_copy(git_repo, before, after):
    [finding] = outcome(branch(git_repo, {"a.py": TOTALS, "b.py": EDITED} | before, after)).findings
    assert finding.severity == "medium"
    assert "an exact copy of `b.py:1-10`, and similar to `a.py:1-9`." in finding.body


@pytest.mark.parametrize(
    ("before", "after", "rated"),
    [
        ({}, {"b.py": EDITED, "c.py": EDITED}, ("medium", "b.py")),
        ({"b.py": EDITED}, {"c.py": EDITED.replace(".amount", ".value")}, ("medium", "b.py")),
        ({"b.py": EDITED}, {"c.py": EDITED.replace("> 100", ">= 100")}, ("low", "b.py")),
        ({"tests/b.py": EDITED}, {"tests/c.py": EDITED}, ("low", "tests/b.py")),
    ],
    ids=["both new", "other attributes", "near", "a test's copy of a test"],
)
def test_a_looser_copy_elsewhere_changes_neither_the_origin_nor_the_rating(git_repo, before, after, rated):
    findings = outcome(branch(git_repo, {"a.py": TOTALS} | before, after)).findings
    [finding] = [each for each in findings if each.path.endswith("c.py")]
    assert (finding.severity, finding.title) == (rated[0], f"This repeats `{rated[1]}:1-10`")


def test_a_pasted_file_is_one_finding_though_a_part_of_it_has_other_copies(git_repo):
    module = f"{FETCH}\n{TOTALS}\n{BY_LANGUAGE['.py'][1]}"
    before = {"a.py": EDITED, "b.py": module}
    assert found(git_repo, before, {"c.py": module}) == [("c.py", 1, "This repeats `b.py:1-31`")]


def test_a_copy_beside_its_origin_is_one_finding_on_added_lines(git_repo):
    [(path, line, _)] = found(git_repo, {"a.py": TOTALS}, {"a.py": TOTALS + "\n" + TOTALS})
    assert line in change_of(git_repo).reviewed[path].added


def test_two_new_copies_of_each_other_are_one_finding(git_repo):
    assert found(git_repo, {}, {"a.py": TOTALS, "b.py": TOTALS}) == [("b.py", 1, "This repeats `a.py:1-9`")]


def test_a_third_copy_of_a_known_pair_is_a_finding(git_repo):
    assert found(git_repo, TWO, {"c.py": FETCH}) == [("c.py", 1, "This repeats `a.py:1-11`")]


@pytest.mark.parametrize(
    "after",
    [
        {"a.py": None, "moved/a.py": FETCH},
        {"a.py": "x = 1\n", "c.py": TOTALS + FETCH},
        {"a.py": None, "c.py": TOTALS + "\n" * 30 + "y = 2\n" * 40 + FETCH},
        {"a.py": "import os\n\n" + FETCH},
        {"a.py": FETCH.replace("        try:", "        # again\n        try:")},
        {"a.py": FETCH.replace("response", "answer")},
        {"a.py": FETCH.replace("def fetch", "def download")},
        {"a.py": FETCH + "\n\nextra = 1\n"},
        {"a.py": "from b import fetch\n"},
        {name: text.replace("404", "410") for name, text in TWO.items()},
    ],
    ids=["renamed file", "moved", "moved from a deleted file", "shifted", "commented", "variable renamed",
         "function renamed", "code after it", "copy removed", "both edited"],
)  # fmt: skip
def test_these_are_not_findings(git_repo, after):
    assert found(git_repo, TWO, after) == []


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("== 404", "== 410", 9),
        ("            continue\n", "            pause(1)\n            continue\n", 8),
        ('            print("failed", error)\n', "", 7),
        ('["data"]', '["items"]', 11),
        ("LookupError(url)", "LookupError(session)", 10),
    ],
    ids=["value", "statement added", "statement removed", "last line", "other variable"],
)
def test_changing_one_copy_points_at_the_other(git_repo, old, new, line):
    [finding] = outcome(branch(git_repo, TWO, {"a.py": FETCH.replace(old, new)})).findings
    assert (finding.path, finding.line, finding.title) == ("a.py", line, ONE_COPY)
    assert "`b.py:2-12`" in finding.body


def test_changing_the_short_last_line_of_a_copied_fragment_points_at_the_other(git_repo):
    fragment = (
        "rows = load(path, 'r')\nif not rows:\n    warn(path)\n"
        "total = sum(row.price * row.count - row.cut[0] for row in rows if row.kind in ('a', 'b') and row.ok)"
        " + fee(rows[-1], 2) / max(len(rows), 1)\nn = 1\nsave(total, n)\n"
    )
    a, b = f"import os\n{fragment}del rows\n", f"assert ready\n{fragment}raise Done\n"
    edited = a.replace("save(total, n)", "save(total, n + 1)")
    assert found(git_repo, {"a.py": a, "b.py": b}, {"a.py": edited}) == [("a.py", 7, ONE_COPY)]


def test_a_new_function_or_signature_within_a_longer_copy_is_not_a_finding(git_repo):
    small = "def size(self):\n    return len(self.items) + self.extra\n\n"
    after = (
        small + "def new(self):\n    return 1\n\n" + small.replace("size(self)", "twice(self) -> int") + FETCH
    )
    before = small + small.replace("size", "twice") + FETCH
    assert found(git_repo, {"a.py": before, "b.py": before}, {"a.py": after}) == []


def test_the_unchanged_copy_is_named_where_it_is_now(git_repo):
    after = {"a.py": FETCH.replace("404", "410"), "b.py": None, "c.py": "A = 1\nB = 2\n" + TWO["b.py"]}
    [finding] = outcome(branch(git_repo, TWO, after)).findings
    assert "`c.py:4-14`" in finding.body


@pytest.mark.parametrize("suffix", [".js", ".java", ".go"])
def test_both_kinds_hold_in_other_languages(git_repo, suffix):
    text = "".join(BY_LANGUAGE[suffix])
    after = {f"a{suffix}": text.replace("> 100", ">= 100"), f"c{suffix}": text}
    repo = branch(git_repo, {f"a{suffix}": text, f"b{suffix}": text}, after)
    assert {(each.path[0], each.rule) for each in outcome(repo).findings} == {
        ("a", "one-copy-changed"),
        ("c", "repeated-code"),
    }


def test_the_repositories_of_its_groups_count_and_one_that_is_gone_is_noted(git_repos):
    repo = branch(git_repos("shop"), {}, {"a.py": TOTALS, "b.py": FETCH})
    gone = git_repos("gone", {})
    for name, each in {"shop": repo, "lib": git_repos("lib", {"sums.py": TOTALS}), "gone": gone}.items():
        brakeline.add_repo(name, str(each.path), groups=["web"])
    brakeline.add_repo("stranger", str(git_repos("stranger", {"f.py": FETCH}).path), groups=["other"])
    gone.path.rename(gone.path.with_name("elsewhere"))
    result = outcome(repo)
    assert [each.title for each in result.findings] == ["This repeats `lib:sums.py:1-9`"]
    assert result.notes == ["Not compared with gone, which could not be read."]


def test_the_scan_section_of_the_base_applies(git_repo):
    before = {"brakeline.toml": '[scan]\nexclude = ["tests/"]\n', "a.py": TOTALS}
    result = outcome(branch(git_repo, before, {"tests/b.py": TOTALS, "c.py": "# @generated\n" + TOTALS}))
    assert (result.findings, result.ignored) == (
        [],
        {"tests/b.py": "excluded in the scan", "c.py": "generated"},
    )


def test_a_notebook_in_another_language_is_ignored_and_a_broken_one_is_unread(git_repo):
    in_r = json.dumps({"cells": [], "metadata": {"kernelspec": {"language": "R"}}})
    result = outcome(branch(git_repo, {"a.py": TOTALS}, {"r.ipynb": in_r, "broken.ipynb": "{"}))
    assert (list(result.ignored), list(result.unread)) == (["r.ipynb"], ["broken.ipynb"])


@pytest.mark.parametrize("layout", ["a line each", "one string", "one line"])
@pytest.mark.parametrize("rule", ["repeated-code", "one-copy-changed"])
def test_a_finding_in_a_notebook_names_its_cell_and_quotes_its_code(git_repo, layout, rule):
    def saved(*cells):
        sources = cells if layout == "one string" else [cell.splitlines(True) for cell in cells]
        listed = [{"cell_type": "code", "source": source} for source in sources]
        return json.dumps({"cells": listed}, indent=None if layout == "one line" else 1)

    edited = rule == "one-copy-changed"
    before = {"a.py": TOTALS, "n.ipynb": saved(FETCH, TOTALS if edited else "x = 1")}
    after = saved(FETCH, TOTALS.replace("> 100", ">= 100") if edited else TOTALS, "y = 2")
    [finding] = outcome(branch(git_repo, before, {"n.ipynb": after})).findings
    assert (finding.rule, finding.title.endswith("(in cell 2)")) == (rule, True)
    assert (">= 100" if edited else "def totals") in finding.quote in TOTALS.replace("> 100", ">= 100")
    assert finding.quote in after.split("\n")[finding.line - 1]


INLINE = "#[cfg(test)]\nmod tests {\n" + BY_LANGUAGE[".rs"][1] + "}\n"


@pytest.mark.parametrize(
    ("config", "first", "second", "rated"),
    [
        ("", "tests/a.py", "b_test.py", [("low", True)]),
        ("", "a.rs", "b.rs", [("low", True)]),
        ("", "a.py", "tests/b.py", [("medium", False)]),
        ('[scan]\ntest_patterns = ["checks/"]', "checks/a.py", "checks/b.py", [("low", True)]),
        ('[review]\ntests = "count"', "tests/a.py", "tests/b.py", [("medium", False)]),
        ('[review]\ntests = "skip"', "tests/a.py", "tests/b.py", []),
        ('[review]\ntests = "skip"', "a.rs", "b.rs", []),
    ],
)
def test_copies_among_tests_are_low_unless_they_count_or_are_skipped(git_repo, config, first, second, rated):
    code = INLINE if first.endswith(".rs") else TOTALS
    repo = branch(git_repo, {"brakeline.toml": config, first: code}, {second: code})
    assert [(each.severity, each.test) for each in outcome(repo).findings] == rated
    repo.git("branch", "--force", "main")
    repo.commit({second: code.replace("> 100", ">= 100")})
    assert [(each.severity, each.test) for each in outcome(repo).findings] == rated


def notebook(code):
    cells = [{"cell_type": "code", "source": text.splitlines(True)} for text in ("x = 1\n", code)]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("", "#!/usr/bin/env python3\n" + TOTALS),
        (".ipynb", notebook(TOTALS)),
        (".vue", f"<template><p/></template>\n<script>\n{BY_LANGUAGE['.js'][1]}</script>\n"),
    ],
    ids=["script", "notebook", "component"],
)
def test_code_in_a_file_of_another_kind_is_reviewed_on_its_own_line(git_repo, suffix, text):
    after = {f"a{suffix}": text.replace("> 100", ">= 100"), "LICENSE": "Free\n"}
    repo = branch(git_repo, {f"a{suffix}": text, f"b{suffix}": text}, after)
    assert batches.divide(change_of(repo), with_model=False)[0]["paths"] == [f"a{suffix}"]
    [finding] = outcome(repo).findings
    assert (finding.rule, ">= 100" in finding.quote) == ("one-copy-changed", True)
