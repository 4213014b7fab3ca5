"""Edit one of two copies at any statement, in any language: the finding is on that line."""

import difflib
import re

import pytest

from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.copies import Judge
from brakeline.pipeline.review.diff import FileDiff
from brakeline.pipeline.review.options import Config
from brakeline.pipeline.scan.baseline import new_places
from brakeline.pipeline.scan.matching import Criteria, find_copies
from tests.pipeline.scan.samples import BY_LANGUAGE, corpus

CLAUSES = {
    "clauses.py": """\
def settle(items, limit):
    total = 0
    for at in items:
        if at.price > 100:
            total += weigh(at, 3)
        elif at.price < 7:
            total -= 1
        else:
            skip(at, 2)
    try:
        report(
            total,
            retries=4,
        )
    except errors(5):
        undo(total, 6)
    finally:
        close(limit, 8)
""",
    "clauses.js": """\
function settle(items, limit) {
  let total = items.filter((at) => at.price > 100 && at.count < limit).length;
  switch (total % 3) {
    case 1:
      total += weigh(items, 3);
      break;
    default:
      skip(items, 2);
  }
  if (total > 9) {
    undo(total, 6);
  } else if (total < 7) {
    close(limit, 8);
  }
}
""",
    "clauses.rb": """\
def settle(items, limit)
  total = weigh(items, 3)
  if total > 100
    total -= 1
  elsif total < 7
    skip(items, 2)
  end
  case total % 3
  when 1
    report(total, retries: 4)
  end
rescue errors(5)
  undo(total, 6)
ensure
  close(limit, 8)
end
""",
}
SAMPLES = {f"sample{suffix}": parts for suffix, parts in BY_LANGUAGE.items()}
SAMPLES |= {name: ("", code, "") for name, code in CLAUSES.items()}
every_sample = pytest.mark.parametrize("name", SAMPLES)
NUMBER = re.compile(r"\b\d+\b")


def renamed(code, **names):
    return re.sub(r"(?<![.\w])\w+", lambda name: names.get(name[0], name[0]), code)


def found(name, before, after, other=None):
    """The rule and line of each finding, when `name` changes and its copy does not."""
    hunks = list(difflib.unified_diff(before.splitlines(True), after.splitlines(True)))[2:]
    change = Change(None, "", "", "", Config(), [FileDiff(name, name, "modified", "".join(hunks))])
    base, head = (corpus({name: text, f"other_{name}": other or before}) for text in (before, after))
    judge, groups = Judge(change, ["repo"], head, base), find_copies(head, Criteria())
    new = new_places(head, groups, base, Criteria())
    findings = judge.introduced(groups, new)
    findings += [each for copies in find_copies(base, Criteria()) for each in judge.left_behind(copies)]
    return [(each.rule, each.line) for each in findings]


def fixes(name):
    """Each way to edit a line of the function's body, or to add one, with the line that it lands on."""
    head, function, tail = SAMPLES[name]
    lines = function.splitlines(True)
    call = next(line.strip() for line in lines if re.match(r"\s*(report\(?.*done|undo)", line))
    call = re.sub("report|undo", "audit", call)
    for at, line in enumerate(lines[1:], 1):
        number = head.count("\n") + at + 1
        edited = [line[: each.start()] + "42" + line[each.end() :] for each in NUMBER.finditer(line)]
        edited += [line.replace(old, new) for old, new in ((" > ", " >= "), ("+=", "-=")) if old in line]
        for each in edited:
            yield head + "".join([*lines[:at], each, *lines[at + 1 :]]) + tail, number
        if re.match(r"\s*(\$?total [-+]=|(report|skip|undo|close)\b.*[^(\n]$)", line):
            extra = re.match(r"\s*", line)[0] + call + "\n"
            yield head + "".join([*lines[:at], extra, *lines[at:]]) + tail, number
            yield head + "".join([*lines[: at + 1], extra, *lines[at + 1 :]]) + tail, number + 1


@every_sample
@pytest.mark.parametrize("names", [{}, {"total": "acc", "items": "rows"}], ids=["alone", "with a rename"])
def test_a_fix_anywhere_in_one_copy_is_found_on_its_line(name, names):
    before, cases = "".join(SAMPLES[name]), list(fixes(name))
    assert len(cases) > 8
    for after, line in cases[:: 3 if names else 1]:
        assert found(name, before, renamed(after, **names)) == [("one-copy-changed", line)], after


@every_sample
def test_a_rename_alone_is_no_finding(name):
    before = "".join(SAMPLES[name])
    assert found(name, before, renamed(before, total="acc", at="k", items="rows", score="rate")) == []


@every_sample
@pytest.mark.parametrize(("old", "new"), [("LOW_MARK", "HIGH_MARK"), ("lowMark", "highMark")])
def test_one_named_constant_swapped_for_another_is_a_fix(name, old, new):
    before = "".join(SAMPLES[name]).replace("100", old)
    line = before[: before.index(old)].count("\n") + 1
    assert found(name, before, before.replace(old, new)) == [("one-copy-changed", line)]


def test_a_variable_is_renamed_inside_a_string_too_but_other_words_there_are_an_edit():
    before = CLAUSES["clauses.py"].replace("skip(at, 2)", 'skip(f"sum {total:.2f} of {at.price}")')
    after = renamed(before, total="acc")
    assert found("a.py", before, after) == []
    assert found("a.py", before, after.replace("sum", "mean")) == [("one-copy-changed", 9)]


def test_a_constant_renamed_with_its_definition_is_no_finding():
    before = "LOW_MARK = 9\n" + CLAUSES["clauses.py"].replace("100", "LOW_MARK")
    assert found("a.py", before, before.replace("LOW_MARK", "FLOOR")) == []


@pytest.mark.parametrize(
    ("suffix", "old", "new", "line"),
    [
        (".py", '    report("done"', '        report("done"', 9),
        (".py", "    return total * limit\n", "    return total * limit\n\n    close(items)\n", 12),
        (".js", '    }\n    report("done", total);\n', '        report("done", total);\n    }\n', 10),
        (".go", '\t}\n\treport("done", total)\n', '\t\treport("done", total)\n\t}\n', 8),
        (".rb", '  end\n  report("done", total)\n', '    report("done", total)\n  end\n', 10),
    ],
)
def test_a_statement_that_joins_a_block_is_a_fix_and_so_is_one_that_leaves_it(suffix, old, new, line):
    before = "".join(BY_LANGUAGE[suffix])
    after = before.replace(old, new)
    assert found(f"a{suffix}", before, after) == [("one-copy-changed", line)]
    [(rule, back)] = found(f"a{suffix}", after, before)
    assert rule == "one-copy-changed" and abs(back - line) <= 2


@pytest.mark.parametrize("start", [1, 2])
def test_wrapping_one_copy_in_a_lock_is_a_fix_and_no_new_copy(start):
    lines = CLAUSES["clauses.py"].splitlines(True)
    after = "".join([*lines[:start], "    with lock:\n", *(f"    {line}" for line in lines[start:])])
    assert found("a.py", "".join(lines), after) == [("one-copy-changed", start + 1)]


def test_indenting_code_that_repeats_a_part_of_a_function_is_no_finding():
    header, *body = CLAUSES["clauses.py"].splitlines(True)
    other = "".join([header, *(f"    step{n}(a.b{n})[{n}].go()\n" for n in range(30)), *body])
    after = "".join([header, "    with lock:\n", *(f"    {line}" for line in body)])
    assert "repeated-code" not in dict(found("a.py", "".join([header, *body]), after, other))


@every_sample
def test_a_function_added_after_a_copy_is_no_fix_of_it(name):
    head, function, tail = SAMPLES[name]
    added = function.replace("score", "rate").replace("settle", "rate").replace("100", "7")
    for after in (function + "\n" + added, added + "\n" + function):
        assert "one-copy-changed" not in dict(found(name, head + function + tail, head + after + tail))
