"""Which code is test code, and what each of `apart`, `count` and `skip` does with it."""

import json

import pytest

from brakeline.pipeline.scan.formats import render
from brakeline.pipeline.scan.testcode import is_test_path
from tests.pipeline.scan.samples import BY_LANGUAGE, FETCH, TOTALS, find, scan, skips

TESTS = """tests/a.py pkg/test_a.py a_test.py app/tests.py conftest.py src/a.test.ts a.spec.jsx __tests__/a.js
cypress/a.js a_test.go testdata/a.go src/tests.rs benches/a.rs src/test/java/A.java ATest.java StoreIT.java
app/src/androidTest/A.kt Shop.Tests/A.cs ShopTests/A.swift spec/a.rb a_spec.rb ATest.php a_unittest.cc
test_a.c ASuite.scala integration-tests/a.sh"""
OTHERS = """latest/a.py contest.py attest.go src/Latest.java spec/openapi.go
numpy/testing/a.py testimony/a.rb protests/a.js src/respec.ts EDIT.java
src/main/java/ab/test/SplitTest.java"""
RUST = BY_LANGUAGE[".rs"][1]
MIXED = {"a.py": FETCH, "b.py": FETCH, **{f"tests/{name}.py": TOTALS for name in "abc"}}


def test_paths_follow_each_languages_conventions():
    assert [path for path in TESTS.split() if not is_test_path(path)] == []
    assert [path for path in OTHERS.split() if is_test_path(path)] == []


@pytest.mark.parametrize(
    ("suffix", "around", "test"),
    [
        (".rs", "#[cfg(test)]\nmod tests {\n%s}\n", True),
        (".rs", '#[cfg(all(feature = "a", test))]\nmod checks {\n%s}\n', True),
        (".rs", "#[tokio::test]\n// why\n#[ignore]\n%s", True),
        (".rs", "#![cfg(test)]\n%s", True),
        (".rs", "#[cfg(not(test))]\n%s", False),
        (".rs", "#[cfg(test)]\nuse a::b;\n%s", False),
        (".rs", "// #[test]\n%s", False),
        (".ts", "if (import.meta.vitest) {\n%s}\n", True),
        (".java", "class A {\n@Test\n%s}\n", True),
        (".cs", "class A {\n[Fact]\n%s}\n", True),
    ],
)
def test_inline_tests_are_test_code(suffix, around, test):
    code = around % BY_LANGUAGE[suffix][1]
    assert [group["test"] for group in find({f"a{suffix}": code, f"b{suffix}": code})] == [test]


@pytest.mark.parametrize("header", ["TEST_F(Shop, Scores) {", 'TEST_CASE("scores") {'])
def test_a_test_macro_in_cpp_is_test_code(header):
    code = header + "\n" + BY_LANGUAGE[".cpp"][1].partition("\n")[2]
    assert [group["test"] for group in find({"a.cpp": code, "b.cpp": code})] == [True]


def test_a_group_with_one_copy_outside_tests_is_not_test_code():
    assert [group["test"] for group in find({"a.rs": f"{RUST}#[test]\n{RUST}"})] == [False]


def test_apart_changes_the_order_but_no_total_or_gate(module_site, git_repo):
    git_repo.write(MIXED)
    apart, count = (scan(git_repo.path, fail_over=50, tests=tests) for tests in (None, "count"))
    assert [group["test"] for group in apart["groups"]] == [False, True]
    assert [group["test"] for group in count["groups"]] == [True, False]
    assert (apart["summary"], apart["gates"]) == (count["summary"], count["gates"])
    assert "49 of 49 lines (100%); test code holds 1 group and 27 lines.\n" in render(apart, "text")
    levels = [each["level"] for each in json.loads(render(apart, "sarif"))["runs"][0]["results"]]
    assert levels == ["warning", "note"]


def test_skip_leaves_files_and_inline_tests_out_of_everything(module_site, git_repo):
    inline = f"{RUST}#[cfg(test)]\nmod tests {{\n{RUST}{RUST}}}\n"
    git_repo.write(MIXED | {"lib.rs": inline, "brakeline.toml": '[scan]\ntests = "skip"\n'})
    report = scan(git_repo.path, fail_on_unread=True)
    assert [group["members"][0]["path"] for group in report["groups"]] == ["a.py"]
    assert (report["summary"]["lines"], report["summary"]["duplicated_lines"]) == (22 + 10, 22)
    assert set(skips(report).values()) == {"test code"}
    assert report["gates"][0]["passed"]


def test_patterns_override_the_conventions(module_site, git_repo):
    git_repo.write(MIXED | {"brakeline.toml": '[scan]\ntest_patterns = ["/?.py", "!tests/"]\n'})

    def in_tests(**options):
        return [
            each["members"][0]["path"] for each in scan(git_repo.path, **options)["groups"] if each["test"]
        ]

    assert in_tests() == ["a.py"]
    assert in_tests(test_patterns=["!b.py"]) == []


def test_a_scanned_folder_is_judged_by_its_path_from_the_root(module_site, git_repo):
    git_repo.write(MIXED)
    assert [group["test"] for group in scan(git_repo.path / "tests")["groups"]] == [True]
