import textwrap
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brakeline.pipeline.scan import limits
from brakeline.pipeline.scan.fingerprint import fingerprints, sections
from brakeline.pipeline.scan.groups import duplicated_lines
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.pipeline.scan.matching import Criteria, find_copies
from tests.pipeline.scan.samples import BY_LANGUAGE, FETCH, TOTALS, corpus, find, places, renamed

RENAMED = renamed(TOTALS, totals="sums", orders="rows", order="row", result="out", fee="cut")
EDITED = TOTALS.replace("    return ranked", "    ranked = ranked[:10]\n    return ranked")


def kinds(found):
    return [(group["kind"], group["copies"]) for group in found]


def differences(edited, original=TOTALS):
    [group] = find({"a.py": original, "b.py": edited})
    listed = [(each["kind"], each["first_text"], each["text"], each["line"]) for each in group["differences"]]
    return listed, group["suggestion"]["risk"]


def test_unrelated_functions_are_not_copies():
    assert find({"a.py": TOTALS, "b.py": FETCH, "empty.py": "", "notes.py": "# only this"}) == []


def test_copies_within_and_across_files_are_one_group():
    [group] = find({"a.py": TOTALS + FETCH + TOTALS, "b.py": TOTALS})
    assert places(group) == [("a.py", 1, 9), ("a.py", 21, 29), ("b.py", 1, 9)]


def test_a_copied_file_is_one_group_however_many_functions_it_has():
    [group] = find({"a.py": TOTALS + FETCH, "b.py": TOTALS + FETCH})
    assert places(group) == [("a.py", 1, 20), ("b.py", 1, 20)]


def test_exact_renamed_and_near_copies_of_one_function_are_reported_once():
    assert kinds(find({"a.py": TOTALS, "b.py": TOTALS, "c.py": RENAMED, "d.py": EDITED})) == [("near", 4)]


def test_a_function_with_a_third_copy_is_not_reported_again_with_its_neighbour():
    found = find({"a.py": TOTALS + FETCH, "b.py": TOTALS + FETCH, "c.py": TOTALS, "d.py": TOTALS})
    assert [places(group) for group in found] == [
        [(name, 1, 9) for name in ("a.py", "b.py", "c.py", "d.py")],
        [("a.py", 10, 20), ("b.py", 10, 20)],
    ]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (["exact"], [("exact", 2)]),
        (["exact", "renamed"], [("renamed", 3)]),
        (["near"], [("near", 4)]),
    ],
)
def test_kinds_select_what_is_sought(wanted, expected):
    edited_midway = TOTALS.replace("            result[", "            fee += 1\n            result[")
    files = {"a.py": TOTALS, "b.py": TOTALS, "c.py": RENAMED, "d.py": edited_midway}
    assert kinds(find(files, kinds=wanted)) == expected


def test_a_block_pasted_into_a_different_function_is_found_to_the_line():
    block = "".join(TOTALS.splitlines(True)[1:8])
    host = FETCH.replace("    while attempts:\n", block + "    while attempts:\n")
    [group] = find({"a.py": TOTALS, "b.py": host})
    assert (group["kind"], places(group)) == ("exact", [("a.py", 2, 8), ("b.py", 2, 8)])


def test_code_outside_any_function_is_found():
    script = textwrap.dedent("".join(TOTALS.splitlines(True)[1:8]))
    [group] = find({"a.py": script, "b.py": "import os\n\n" + script})
    assert places(group) == [("a.py", 1, 7), ("b.py", 3, 9)]


def test_neighbours_that_only_look_alike_are_not_part_of_a_copy():
    [group] = find({"a.py": f"A = 1\n{TOTALS}B = 2\n", "b.py": f"C = 'x'\n{TOTALS}D = 3\n"})
    assert (group["kind"], places(group)) == ("exact", [("a.py", 2, 10), ("b.py", 2, 10)])


def test_a_copy_does_not_end_with_the_header_of_the_next_case():
    body = "".join(BY_LANGUAGE[".c"][1].splitlines(True)[1:-1])
    code = "int f(%s) {\nswitch (%s) {\ncase 1: {\n" + body.replace("%", "%%") + "}\ncase 2: {\n%s}}}\n"
    other = "while (a->b) { a = step(a, *c); }\n" * 12
    [group] = find({"a.c": code % ("int k", "k", "go();\n"), "b.c": code % ("", "*p", other)})
    assert [last for *_, last in places(group)] == [14, 14]


def test_the_smallest_copy_is_settable():
    files = {"a.py": TOTALS, "b.py": TOTALS}
    [group] = find(files)
    assert len(find(files, min_tokens=group["tokens"], min_lines=9)) == 1
    assert find(files, min_tokens=group["tokens"] + 1) == find(files, min_lines=10) == []
    small = "def f(a):\n    if a:\n        return g(a) + 1\n"
    assert find({"a.py": small, "b.py": small}) == []
    assert len(find({"a.py": small, "b.py": small}, min_tokens=15, min_lines=3)) == 1


def test_inconsistent_renaming_lowers_the_similarity_and_is_shown():
    [group] = find({"a.py": TOTALS, "b.py": RENAMED.replace("0) + cut", "0) + rate")})
    assert group["kind"] == "renamed"
    assert 0.9 < group["similarity"] < 1
    assert [(each["kind"], each["first_text"], each["text"]) for each in group["differences"]] == [
        ("variable", "fee", "rate")
    ]


def test_keyword_and_attribute_names_are_not_variables():
    code = TOTALS.replace("fee", "amount").replace("ranked", "count")
    [group] = find({"a.py": code, "b.py": renamed(code, amount="cut", count="best")})
    assert (group["kind"], group["similarity"]) == ("renamed", 1.0)


def test_a_copy_whose_attributes_were_renamed_too_is_found_and_shown():
    other = RENAMED
    for old, new in {"amount": "price", "paid": "sent", "customer": "shop", "info": "debug"}.items():
        other = other.replace(old, new)
    [group] = find({"a.py": TOTALS, "b.py": other})
    assert group["kind"] == "renamed"
    assert group["similarity"] < 1
    assert ("name", "amount", "price") in [
        (d["kind"], d["first_text"], d["text"]) for d in group["differences"]
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (" > 100", " < 100", ("operator", ">", "<", 4)),
        (" and ", " or ", ("operator", "and", "or", 4)),
        ("and order.paid", "and not order.paid", ("negation", "", "not", 4)),
        ("100", "500", ("constant", "100", "500", 4)),
        ("True", "False", ("constant", "True", "False", 7)),
        ("round", "floor", ("call", "round", "floor", 5)),
        ("log.info", "log.error", ("call", "info", "error", 8)),
    ],
)
def test_a_look_alike_shows_its_difference_and_is_high_risk(old, new, expected):
    assert differences(TOTALS.replace(old, new)) == ([expected], "high")


@pytest.mark.parametrize(
    ("old", "new", "kind", "risk"),
    [
        ("NOT_FOUND", "GONE", "constant", "high"),
        ("Status.NOT_FOUND", "Status.GONE", "constant", "high"),
        ("Missing", "Gone", "name", "medium"),
    ],
)
def test_another_named_constant_or_type_is_not_a_renaming(old, new, kind, risk):
    shown = (kind, old.rpartition(".")[2], new.rpartition(".")[2], 9)
    assert differences(FETCH.replace("404", new), FETCH.replace("404", old)) == ([shown], risk)


def test_a_capitalised_name_that_the_copy_declares_can_be_renamed():
    code = TOTALS.replace("totals", "Totals").replace(
        "    result = {}", "    class Sums: pass\n    result = Sums"
    )
    assert differences(code.replace("Totals", "Add").replace("Sums", "Held"), code) == ([], "low")


def test_a_function_reached_through_its_module_is_not_another_function():
    listed, _ = differences(TOTALS.replace("round(", "builtins.round("))
    assert [kind for kind, *_ in listed] == ["statement"]


def test_a_bracket_is_not_an_operator():
    listed, risk = differences(TOTALS.replace("key=second", "key(second)"))
    assert ({kind for kind, *_ in listed}, risk) == ({"statement"}, "medium")


def test_other_text_or_one_more_statement_is_a_medium_risk():
    assert differences(TOTALS.replace('"ranked"', '"x"')) == ([("constant", '"ranked"', '"x"', 8)], "medium")
    assert differences(EDITED) == ([("statement", "", "ranked = ranked[: 10]", 9)], "medium")


def test_a_statement_moved_out_of_its_block_is_a_difference():
    [group] = find({"a.py": TOTALS, "b.py": TOTALS.replace("            result[", "        result[")})
    assert group["kind"] == "near"
    assert group["differences"]


def test_a_function_that_calls_itself_is_not_calling_something_else():
    code = TOTALS.replace("return ranked", "return ranked or totals(orders, 1)")
    assert differences(renamed(code, totals="sums"), code) == ([], "low")


def test_the_suggestion_follows_where_the_copies_are():
    [local] = find({"pkg/a.py": TOTALS + TOTALS + TOTALS})
    [shared] = find({"pkg/x/a.py": TOTALS, "pkg/y/b.py": TOTALS})
    facts = ("kind", "place", "lines_saved")
    assert [local["suggestion"][fact] for fact in facts] == ["local_helper", "pkg/a.py", 15]
    assert [shared["suggestion"][fact] for fact in facts] == ["shared_module", "pkg/", 7]


def test_groups_are_ranked_and_keep_their_ids_when_moved():
    before = find({"a.py": TOTALS, "b.py": TOTALS, "c.py": FETCH, "d.py": FETCH, "e.py": FETCH})
    assert [group["copies"] for group in before] == [3, 2]
    assert before[0]["impact"] == 2 * before[0]["tokens"]
    [after] = find({"moved/z.py": "# a note\n" + TOTALS, "b.py": TOTALS})
    assert after["id"] == before[1]["id"]


@pytest.mark.parametrize("in_one_file", [True, False])
def test_a_thousand_copies_are_one_group(in_one_file):
    copies = [renamed(TOTALS, totals=f"f{n}").replace("100", str(n)) for n in range(1000)]
    files = {"a.py": "".join(copies)} if in_one_file else {f"m{n}.py": code for n, code in enumerate(copies)}
    assert kinds(find(files)) == [("renamed", 1000)]


def test_a_thousand_differently_edited_copies_are_one_group():
    files = {f"m{n}.py": TOTALS.replace("    return", f"    rate.step{n}()\n    return") for n in range(1000)}
    assert [group["copies"] for group in find(files)] == [1000]


NOISE = {
    "imports.py": "".join(f"from package{n}.part import a{n}, b{n} as c{n}\n" for n in range(30)),
    "imports.js": "".join(f"const {{ a{n}, b }} = require('p{n}').c.d(1 + {n});\n" for n in range(30)),
    "imports.rb": "".join(f"require 'package/{n}'\n" for n in range(40)),
    "licence.c": "/*\n" + " * Permission is granted, to any person, free of charge.\n" * 30 + " */\nint a;\n",
    "docstring.py": 'def f():\n    """\n' + "    Words, and (more) words: 1 + 2.\n" * 30 + '    """\n',
    "table.py": "T = {\n"
    + "".join(f"    'k{n}': ({n}, [-1.5, None], {{'a': B}}),\n" for n in range(30))
    + "}\n",
    "table.js": "const t = [\n"
    + "".join(f"  {{ id: {n}, name: 'n{n}', on: true }},\n" for n in range(30))
    + "];",
    "table.php": "<?php\nreturn [\n" + "".join(f"  'k{n}' => ['a' => {n}],\n" for n in range(30)) + "];\n",
    "calls.py": "T = [\n" + "".join(f"    Country('c{n}', _('Name'), {n}),\n" for n in range(30)) + "]\n",
    "stubs.py": "".join(
        f"@overload\ndef f(\n    a: list[T{n}],\n    *b: int | None,\n    c: Callable[[A], B] = d.e,\n"
        f"    f: dict[str, tuple[int, ...]] = {{}},\n    **g: Any,\n) -> Row[T{n}]:\n    'Why.'\n    ...\n"
        for n in range(3)
    ),
    "overloads.ts": "export function f<T, R>(a: T[], b?: (...c: Array<T>) => R | null): Op<T, R>;\n" * 6,
    "constants.py": "".join(f"NAME_{n} = {n}\n" for n in range(60)),
}


@pytest.mark.parametrize("name", NOISE)
def test_what_is_not_logic_is_not_reported(name):
    assert find({f"a/{name}": NOISE[name], f"b/{name}": NOISE[name]}) == []


def test_a_run_does_not_match_itself():
    run = "".join(f"    parser.add_argument('--o{n}', type=int, default={n})\n" for n in range(80))
    assert find({"a.py": f"def options(parser):\n{run}"}) == []


def test_functions_that_return_different_tables_are_not_copies():
    def table(word):
        return (
            "def f():\n    return {\n"
            + "".join(f"        '{word}{n}': '{n}{word}',\n" for n in range(20))
            + "    }\n"
        )

    assert find({"a.py": table("a"), "b.py": table("b")}) == []


def test_a_docstring_does_not_make_a_copy_differ():
    documented = TOTALS.replace("\n", '\n    """Add up."""\n', 1)
    assert kinds(find({"a.py": TOTALS, "b.py": documented})) == [("exact", 2)]


@pytest.mark.parametrize(
    ("start", "end"),
    [("jscpd:ignore-start", "jscpd:ignore-end"), ("CPD-OFF", "CPD-ON"), ("brakeline:ignore-start", "never")],
)
def test_other_tools_markers_work_and_an_open_one_runs_to_the_end(start, end):
    found = find({"a.py": f"{FETCH}# {start}\n{TOTALS}# {end}\n", "b.py": TOTALS, "c.py": FETCH})
    assert [places(group) for group in found] == [[("a.py", 1, 11), ("c.py", 1, 11)]]


def test_code_after_a_closed_marker_counts_and_a_marker_in_a_string_is_none():
    closed = f"# brakeline:ignore-start\n{FETCH}# brakeline:ignore-end\n{TOTALS}"
    [group] = find({"a.py": closed, "b.py": f"A = '# brakeline:ignore-start'\n{TOTALS}"})
    assert places(group) == [("a.py", 14, 22), ("b.py", 2, 10)]


ACCENTED = TOTALS.replace("fee", "fée").replace('"ranked"', '"""classé\n    ici"""')


@pytest.mark.parametrize(
    "saved",
    [
        ACCENTED.replace("\n", "\r\n").encode(),
        ACCENTED.replace("\n", "\r").encode(),
        ACCENTED.encode("utf-8-sig"),
        ACCENTED.encode("utf-16"),
        unicodedata.normalize("NFD", ACCENTED).encode(),
        ACCENTED.rstrip().encode(),
        ACCENTED.replace("    ", "\t").encode(),
        ACCENTED.replace("reverse=True", "reverse=True,").encode(),
        ACCENTED.replace("{}", "{}  # café \x0c")
        .encode("latin-1")
        .replace(b"f\xe9e", "fée".encode())
        .replace(b"ss\xe9", "ssé".encode()),
    ],
    ids=[
        "crlf",
        "cr",
        "bom",
        "utf-16",
        "nfd",
        "no last newline",
        "tabs",
        "trailing comma",
        "latin-1 comment",
    ],
)
def test_how_a_file_was_saved_changes_nothing(saved):
    assert find({"a.py": ACCENTED, "b.py": saved}) == find({"a.py": ACCENTED, "b.py": ACCENTED}) != []


def test_a_range_ends_on_the_last_line_of_a_long_string_and_before_a_comment():
    code = TOTALS.replace("return ranked", 'return """a\nb\nc"""')
    [group] = find({"a.py": code + "    # after\n", "b.py": code})
    assert places(group) == [("a.py", 1, 11), ("b.py", 1, 11)]


def test_a_file_with_syntax_errors_is_still_scanned():
    [group] = find({"a.py": f"def broken(:\n    ))\n\n{TOTALS}\nclass ?\n", "b.py": TOTALS})
    assert places(group) == [("a.py", 4, 12), ("b.py", 1, 9)]


def test_overlapping_groups_count_each_line_once():
    inner = "".join(TOTALS.splitlines(True)[1:8])
    loaded = corpus({"a.py": TOTALS, "b.py": TOTALS, "c.py": FETCH.replace("    while", inner + "    while")})
    assert duplicated_lines(loaded, find_copies(loaded, Criteria())) == [9, 9, 7]


@pytest.mark.parametrize(
    ("language", "content", "reason"),
    [
        ("python", "a = 1\0", "binary"),
        ("go", "// Code generated by stringer. DO NOT EDIT.\npackage a\n", "generated"),
        ("python", "# Generated by Django 5.2 on 2025-01-01\n", "generated"),
        ("java", "/**\n * @generated\n */\n", "generated"),
        ("python", "# The id is generated by the database.\n", ""),
        ("python", "# The code is generated by the server and sent by SMS.\n", ""),
        ("javascript", "var a=f(1);" * 500, "minified"),
        ("javascript", f"const image = '{'A' * 5000}';\n", ""),
        ("javascript", "{" * 5000 + "}" * 5000, f"nested more than {limits.NESTING} blocks deep"),
        ("python", "a = " + "(" * 5000 + "1" + ")" * 5000, ""),
        ("python", "a = 1" + " + 1" * 20_000, ""),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_is_skipped_for_what_it_holds(language, content, reason):
    assert bytes(sections(*fingerprints([content.encode()], BY_NAME[language])).skipped).decode() == reason


@settings(max_examples=150, deadline=None, database=None)
@given(st.sampled_from(sorted(BY_LANGUAGE)), st.data())
def test_any_mangled_code_gives_ranges_inside_its_file(suffix, data):
    code = "".join(BY_LANGUAGE[suffix])
    files = {}
    for name in "abc":
        start, end = sorted(data.draw(st.integers(0, len(code))) for _ in range(2))
        files[name + suffix] = (
            code[:start] + data.draw(st.text("(){}\"'\n #/*,;:é", max_size=5)) + code[end:] + code
        )
    for group in find(files, min_tokens=10, min_lines=1):
        assert group["copies"] > 1
        assert all(1 <= first <= last <= files[path].count("\n") + 1 for path, first, last in places(group))
