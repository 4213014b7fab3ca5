from dataclasses import replace

import pytest

from brakeline.pipeline.scan import cache, fingerprint
from brakeline.pipeline.scan.api.scans import cache_status, clear_cache
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.pipeline.scan.ledger import fingerprints
from tests.pipeline.scan.samples import FETCH, TOTALS, plan_for, report_of, scan


def to_parse(*repos, refresh=False, **options):
    batches = cache.batches(plan_for(*repos, **options), refresh=refresh)
    return [file.path for batch in batches for file in batch.files]


@pytest.fixture
def repo(git_repos):
    return git_repos("repo", {"a.py": TOTALS, "b.py": TOTALS, "c.py": FETCH})


def test_each_content_is_parsed_once_for_every_branch_and_fork(ledger, repo, git_repos):
    assert to_parse(repo.path) == ["a.py", "c.py"]
    scan(repo.path)
    fork = git_repos("fork", {"moved/a.py": TOTALS, "new.py": TOTALS + FETCH, "same.js": TOTALS})
    assert to_parse(repo.path, fork.url) == ["new.py", "same.js"]
    assert to_parse(repo.url, refresh=True) == ["a.py", "c.py"]


def test_a_baselines_files_are_parsed_with_the_rest(site, repo):
    repo.write({"c.py": FETCH + TOTALS})
    assert to_parse(repo.path, baseline="main") == ["a.py", "c.py", "c.py"]


@pytest.mark.parametrize("changed", ["format", "language"])
def test_a_fingerprint_of_another_version_is_not_used(site, repo, monkeypatch, changed):
    scan(repo.path)
    monkeypatch.setattr(fingerprint, "version", fingerprint.version.__wrapped__)
    assert to_parse(repo.path) == []
    if changed == "format":
        monkeypatch.setattr(fingerprint, "FORMAT", fingerprint.FORMAT + 1)
    else:
        monkeypatch.setitem(BY_NAME, "python", replace(BY_NAME["python"], keyed=""))
    assert to_parse(repo.path) == ["a.py", "c.py"]


def test_clearing_the_cache_under_a_running_scan_changes_nothing(ledger, repo):
    before, plan = scan(repo.path), plan_for(repo.path)
    assert list(cache.batches(plan, refresh=False)) == []
    assert clear_cache() == 5  # two contents, and the index's outlines, groups and descriptions
    assert cache_status()["bytes"] == 0
    assert report_of(plan) == before


def test_the_longest_unused_go_first(ledger, monkeypatch):
    monkeypatch.setattr(fingerprints, "_FRESH_SECONDS", -1)
    for key in "cba":
        fingerprints.put({key: b"x" * 100})
    assert fingerprints.touch(["c", "absent"]) == {"c"}
    assert fingerprints.trim(300) == 0
    assert fingerprints.trim(250) == 1
    assert sorted(fingerprints.get("abc")) == ["a", "c"]
