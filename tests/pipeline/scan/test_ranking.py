"""What comes first in a report, what is called high risk, and how a difference is shown."""

import re

import pytest

from brakeline.pipeline.scan.formats import render
from tests.pipeline.scan.samples import FETCH, TOTALS, find, renamed, scan

SUMS = renamed(TOTALS, totals="sums")
LOOP = "".join(TOTALS.splitlines(True)[2:6])


def paths(groups):
    return [group["members"][0]["path"] for group in groups]


def risk(*copies):
    [group] = find({f"{number}.py": code for number, code in enumerate(copies)})
    return group["suggestion"]["risk"]


def test_a_part_of_a_ranked_function_takes_no_second_place(module_site, git_repo):
    host = f"def other(orders):\n{LOOP}    while step():\n        with lock: yield from wait(a, *b)\n"
    small = "def f(a):\n    if a.b:\n        a.c += 1\n    del a.d[0]\n    return g(a, e=2) or [-a.f, h(a)]\n"
    git_repo.write({"a.py": TOTALS, "b.py": TOTALS, "c.py": host, "d.py": small, "e.py": small})
    report = scan(git_repo.path, min_tokens=35, min_lines=4)
    whole, unrelated, part = report["groups"]
    assert (part["part_of"], part["copies"], paths([whole, unrelated])) == (whole["id"], 3, ["a.py", "d.py"])
    assert part["impact"] > unrelated["impact"]
    text = render(report, "text")
    assert re.findall(r"(?m)^\d\.", text) == ["1.", "2."]
    assert "Related: 3 copies in or around this code, at a.py:3-6, b.py:3-6, c.py:2-5." in text


def test_two_fragments_of_one_function_take_one_place():
    first, second = (code.partition("\n")[2] for code in (TOTALS, FETCH))
    both = f"def both():\n{first}    assert a\n{second}"
    found = find({"a.py": both, "b.py": TOTALS, "c.py": FETCH}, kinds=["exact"])
    assert ["part_of" in group for group in found] == [False, True]


@pytest.mark.parametrize("folder", ["examples", "app/migrations", "tests"])
def test_copies_that_are_meant_to_stand_alone_come_after_smaller_ones(folder):
    files = {"a.py": TOTALS, f"{folder}/b.py": TOTALS, f"{folder}/c.py": TOTALS, "f.py": FETCH, "g.py": FETCH}
    assert paths(find(files)) == ["f.py", "a.py"]


def test_copies_that_need_many_parameters_come_after_smaller_exact_ones():
    adapted = re.sub(r"\b(100|2|True|round|info|paid)\b", lambda found: f"{found[0]}0", TOTALS)
    found = find({"a.py": TOTALS, "b.py": adapted.replace("True0", "None"), "f.py": FETCH, "g.py": FETCH})
    assert paths(found) == ["f.py", "a.py"]
    assert found[0]["impact"] < found[1]["impact"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("> 100", ">= 100", "high"),
        ("order.paid", "not order.paid", "high"),
        ("order.paid", "order.paid and rate", "high"),
        ("reverse=True", "reverse=True, strict=True", "high"),
        ("    ranked =", "    if not result:\n        return []\n    ranked =", "high"),
        ("100", "500", "medium"),
        ("round", "floor", "medium"),
    ],
)
def test_high_risk_is_for_what_looks_like_a_fix(old, new, expected):
    assert risk(TOTALS, SUMS.replace(old, new)) == expected


def test_copies_that_were_adapted_throughout_are_not_high_risk():
    adapted = (
        SUMS.replace("> 100", "< 5").replace("round", "floor").replace("info", "debug").replace("2)", "3)")
    )
    assert risk(TOTALS, adapted) == "medium"


def test_one_odd_copy_is_high_risk_and_a_family_of_variants_is_not():
    assert risk(TOTALS, TOTALS, SUMS, TOTALS.replace(">", ">=")) == "high"
    assert risk(*(TOTALS.replace(">", operator) for operator in (">", "<", "==", "!="))) == "medium"


def test_a_method_that_calls_a_class_of_its_own_name_is_not_recursive():
    method = TOTALS.replace("totals(", "Queue(self, ").replace("return ranked", "return Queue(self, ranked)")
    [group] = find({"a.py": method, "b.py": method.replace("Queue", "Buffer")})
    assert [(each["kind"], each["text"]) for each in group["differences"]] == [("call", "Buffer")]
    assert group["suggestion"]["risk"] == "medium"


def test_a_difference_deep_in_a_long_statement_is_listed_and_marked_on_its_line(module_site, git_repo):
    call = "    send(\n" + "".join(f"        option{n}=rate.value{n},\n" for n in range(8)) + "%s    )\n"
    code = TOTALS.replace("    return", f"{call}    return")
    git_repo.write({"a.py": code % "", "b.py": code % "        verify=True,\n"})
    report = scan(git_repo.path)
    [difference] = report["groups"][0]["differences"]
    sides = {0: difference["first_text"], 1: difference["text"]}
    lacking = [member["path"] for member in report["groups"][0]["members"]].index("a.py")
    assert (sides[lacking], sides[1 - lacking]) == ("… rate.value7)", "… rate.value7, verify = True)")
    assert difference["first_line" if lacking else "line"] == 18
    assert re.search(r'class="line differs" data-n="18">\s*verify', render(report, "html"))


def test_long_strings_are_shown_where_they_differ():
    code = TOTALS.replace('"ranked"', '"' + "select a, b from c " * 10 + 'order by %s"')
    [group] = find({"a.py": code % "a", "b.py": code % "b"})
    [difference] = group["differences"]
    assert (difference["first_text"][-11:], difference["text"][-11:]) == ('order by a"', 'order by b"')


def test_a_group_below_the_least_similarity_says_why(module_site, git_repo):
    git_repo.write({"a.py": TOTALS, "b.py": TOTALS.replace("order.amount", "order.price")})
    assert "Listed at" not in render(scan(git_repo.path), "text")
    assert "Listed at 97% alike because the statements" in render(
        scan(git_repo.path, similarity=0.99), "text"
    )
