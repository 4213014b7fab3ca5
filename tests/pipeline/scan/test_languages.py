import re

import pytest

from brakeline.pipeline.scan.languages import BY_SUFFIX, LANGUAGES
from brakeline.pipeline.scan.syntax import grammar
from tests.pipeline.scan.samples import BY_LANGUAGE, find, places

every_language = pytest.mark.parametrize("suffix", BY_LANGUAGE)


def comment(suffix, text):
    return f"{'#' if suffix in ('.py', '.rb', '.sh') else '//'} {text}\n"


def pair(suffix, edit):
    head, function, tail = BY_LANGUAGE[suffix]
    return find({f"a{suffix}": head + function + tail, f"b{suffix}": head + edit(function) + tail})


def test_every_language_has_a_sample():
    assert {BY_SUFFIX[suffix] for suffix in [*BY_LANGUAGE, ".ipynb"]} == set(LANGUAGES)


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language.name)
def test_an_entry_names_only_node_kinds_that_its_grammar_has(language):
    fields = (language.blocks, language.functions, language.names, language.literals, language.imports)
    kinds = " ".join([*fields, language.keyed, language.declarations, language.properties]).split()
    assert [kind for kind in kinds if grammar(language).language.id_for_node_kind(kind, True) is None] == []


@every_language
def test_a_copy_with_other_layout_and_comments_is_exact_to_the_line(suffix):
    height = BY_LANGUAGE[suffix][1].count("\n")
    note = comment(suffix, "a note")
    [group] = pair(suffix, lambda code: note + code.replace("\n", f"\n\n{note}", 1).replace(", ", " ,  "))
    assert (group["kind"], group["similarity"], group["differences"]) == ("exact", 1.0, [])
    assert places(group) == [(f"a{suffix}", 2, height + 1), (f"b{suffix}", 3, height + 4)]
    assert [member["function"] for member in group["members"]] == ["score", "score"]


@every_language
def test_a_copy_with_other_names_is_renamed(suffix):
    names = {"score": "rate", "items": "rows", "total": "acc", "at": "k"}
    [group] = pair(suffix, lambda code: re.sub(r"\w+", lambda word: names.get(word[0], word[0]), code))
    assert (group["kind"], group["similarity"], group["suggestion"]["risk"]) == ("renamed", 1.0, "low")


@every_language
def test_a_copy_that_lost_a_statement_is_near(suffix):
    [group] = pair(
        suffix, lambda code: "".join(line for line in code.splitlines(True) if "report" not in line)
    )
    assert group["kind"] == "near"
    assert 0.85 < group["similarity"] < 1
    [difference] = group["differences"]
    assert (difference["kind"], difference["text"]) == ("statement", "")
    assert difference["first_text"].startswith(('report("done"', "report done"))


@every_language
def test_a_changed_operator_is_shown(suffix):
    [group] = pair(suffix, lambda code: code.replace("> 100", ">= 100"))
    assert [(each["kind"], each["first_text"], each["text"]) for each in group["differences"]] == [
        ("operator", ">", ">=")
    ]


@every_language
def test_markers_hide_a_copy(suffix):
    start, end = comment(suffix, "brakeline:ignore-start"), comment(suffix, "brakeline:ignore-end")
    assert pair(suffix, lambda code: start + code + end) == []


def test_copies_are_found_within_a_family_of_languages_only():
    code = BY_LANGUAGE[".js"][1]
    assert len(find({"a.js": code, "b.ts": code})) == 1
    method = "".join(BY_LANGUAGE[".java"])
    assert find({"a.java": method, "b.cs": method}) == []


def test_an_arrow_function_and_a_method_are_functions():
    body = BY_LANGUAGE[".js"][1].removeprefix("function score(items, limit)")
    files = {"a.js": f"const f = (items, limit) =>{body}", "b.js": f"class B {{\ng(items, limit){body}}}\n"}
    [group] = find(files)
    assert places(group) == [("a.js", 1, 12), ("b.js", 2, 13)]
