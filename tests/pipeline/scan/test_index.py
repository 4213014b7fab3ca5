"""A rescan takes from the index what the last scan decided, and reports what a cold scan would."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic_core import to_json

from brakeline.pipeline.scan import groups, index, limits, matching, near
from brakeline.pipeline.scan.api.scans import cache_status, clear_cache
from brakeline.pipeline.scan.findings import findings
from brakeline.testing.repos import GitRepo
from tests.pipeline.scan import random_edits
from tests.pipeline.scan.samples import EDITED, FETCH, TOTALS, find, places, plan_for, scan

OPTIONS = [
    {"min_tokens": 15, "min_lines": 1},
    {"min_lines": 10},
    {"kinds": ["exact", "near"]},
    {"similarity": 0.95},
    {"tests": "skip"},
    {"tests": "count"},
    {"test_patterns": ["lib/", "!tests/"]},
    {"exclude": ["a.py"]},
]


@settings(max_examples=20, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(first=random_edits.trees, second=st.none() | random_edits.trees, data=st.data())
def test_a_rescan_after_random_edits_equals_a_cold_scan(site, tmp_path_factory, first, second, data):
    clear_cache()
    trees = [first, second] if second else [first]
    folders = [tmp_path_factory.mktemp("repo") for _ in trees]
    choices = st.sampled_from([*OPTIONS, {"across": True}] if second else OPTIONS)
    options = data.draw(st.sampled_from([{}, {"baseline": "main"}]) | choices)
    for folder, files in zip(folders, trees, strict=True):
        random_edits.write(folder, files)
        if "baseline" in options:
            GitRepo(folder).commit()
    findings(plan_for(*folders, **options))
    for _ in range(4):
        number = data.draw(st.integers(0, len(trees) - 1))
        trees[number] = data.draw(random_edits.edited(trees[number]))
        random_edits.write(folders[number], trees[number])
        plan = plan_for(*folders, **options | data.draw(st.just({}) | choices))
        assert to_json(findings(plan)) == to_json(findings(plan, refresh=True))


def test_a_rescan_compares_only_the_code_that_shares_something_with_a_changed_file(
    site, tmp_path, monkeypatch
):
    files = {"a.py": TOTALS, "b.py": TOTALS, "m.py": EDITED, "z.py": FETCH, "lib/c.py": FETCH}
    random_edits.write(tmp_path, files)
    scan(tmp_path)
    paths, pairs, kind, each = set(), [], matching._Search._kind, near._Judge.each

    def noting_paths(search, spans):
        paths.update(search.corpus.file(span).path for span in spans)
        return kind(search, spans)

    def noting_pairs(judge, lefts, rights):
        pairs.append(len(lefts))
        return each(judge, lefts, rights)

    monkeypatch.setattr(matching._Search, "_kind", noting_paths)
    monkeypatch.setattr(near._Judge, "each", noting_pairs)
    random_edits.write(tmp_path, files | {"lib/c.py": f"LIMIT = 1\n{FETCH}"})
    assert [group["kind"] for group in scan(tmp_path)["groups"]] == ["near", "exact"]
    assert (paths, pairs) == ({"lib/c.py", "z.py"}, [0])


@pytest.fixture
def repo(ledger, git_repos):
    return git_repos("repo", {"b.py": TOTALS, "c.py": TOTALS, "d.py": FETCH, "e.py": FETCH})


@pytest.fixture
def described(monkeypatch):
    """The first path of each group that is described afresh."""
    paths, describe = [], groups._group

    def noting(corpus, repos, copies, listed):
        paths.append(corpus.file(copies.spans[0]).path)
        return describe(corpus, repos, copies, listed)

    monkeypatch.setattr(groups, "_group", noting)
    return paths


@pytest.mark.parametrize(
    ("change", "again"),
    [
        ({"a.py": "first = 1\n"}, []),
        ({"c.py": "\n\n" + TOTALS}, ["b.py"]),
        ({"e.py": FETCH.replace("def ", "def my_")}, ["d.py"]),
        ({"f.py": FETCH}, ["d.py"]),
    ],
    ids=["another file", "shifted lines", "a new name", "a third copy"],
)
def test_a_rescan_describes_only_what_changed_and_equals_a_cold_scan(repo, described, change, again):
    scan(repo.path)
    described.clear()
    repo.write(change)
    rescanned = scan(repo.path)
    assert described == again
    clear_cache()
    assert rescanned == scan(repo.path)


def test_a_moved_file_is_reported_where_it_is_now(repo):
    scan(repo.path)
    repo.git("mv", "e.py", "f.py")
    assert "f.py" in {each["path"] for group in scan(repo.path)["groups"] for each in group["members"]}


def test_what_one_scan_adds_to_a_group_does_not_reach_the_next(repo, monkeypatch):
    repo.write({"f.py": FETCH})
    cold = scan(repo.path)
    clear_cache()
    assert scan(repo.path, baseline="main")["summary"]["new_groups"] == 1
    assert scan(repo.path) == cold
    with monkeypatch.context() as patch:
        patch.setattr(limits, "LISTED_MEMBERS", 2)
        assert [len(group["members"]) for group in scan(repo.path)["groups"]] == [2]
    assert scan(repo.path) == cold


def test_a_refresh_and_another_version_describe_everything(repo, described, monkeypatch):
    scan(repo.path)
    findings(plan_for(repo.path), refresh=True)
    monkeypatch.setattr(index, "VERSION", "next")
    scan(repo.path)
    assert sorted(described) == 3 * ["b.py"] + 3 * ["d.py"]


def test_descriptions_that_are_no_longer_used_are_not_kept(repo):
    scan(repo.path)
    before = cache_status()
    repo.git("rm", "e.py")
    scan(repo.path)
    assert cache_status()["entries"] == before["entries"]
    assert cache_status()["bytes"] < before["bytes"]


def test_a_description_does_not_depend_on_the_next_file():
    body = "".join(f"v{n} = a.b[{n}] + c(d, e={n}) if f else -g\n" for n in range(3))
    code = f"{body}for h in i:\n    del j[k:]\nassert not m or {{n}} * 2\ntotal = shop."
    copies = {"a.py": f"{code}first\n", "c.py": f"{code}last\n"}
    [group] = find(copies)
    assert find(copies | {"b.py": "(1)\n"}) == [group]


def test_places_that_two_candidates_name_are_one_group(ledger, git_repos):
    def function(k):
        lines = (f"    {k}v{n} = {k}g{n}({k}a{n}, {k}b{n}, '{k}{n}')\n" for n in range(6))
        return f"def f{k}({k}a):\n{''.join(lines)}"

    tail = "def h(x):\n    while x.n > 1 and not x.z:\n        del x.y[2:]\n        yield -x\n"
    tail += "    raise E from None\n"
    code = function("p"), function("p") + tail, function("q") + tail, function("r"), function("s")
    repo = git_repos("repo", {f"{name}.py": text for name, text in zip("abcde", code, strict=True)})
    cold = scan(repo.path)
    found = [tuple(places(group)) for group in cold["groups"]]
    assert len(set(found)) == len(found) > 1
    assert scan(repo.path) == cold


def test_an_index_that_is_too_large_is_not_kept(repo, described, monkeypatch):
    monkeypatch.setattr(limits, "INDEX_BYTES", 10)
    assert scan(repo.path) == scan(repo.path)
    assert sorted(described) == 2 * ["b.py"] + 2 * ["d.py"]
