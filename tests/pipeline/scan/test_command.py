"""`brakeline scan`, through real workers."""

import itertools
import json
import os
import pty
import shutil
import subprocess
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest

import brakeline
from brakeline.pipeline.scan.api.scans import scan_report
from brakeline.pipeline.scan.formats import FORMATS
from tests.pipeline.scan.samples import FETCH, TOTALS, places
from tests.support.site import BRAKELINE
from tests.support.waiting import PATIENCE, until

PAIR = {"a.py": TOTALS, "b.py": TOTALS, "c.py": FETCH}


@pytest.fixture
def repo(git_repos):
    return git_repos("shop", PAIR)


def parsed(job_id):
    return sum(child.result["files"] for child in brakeline.get(job_id).children)


def findings(report):
    return report | {"job_id": None}


def test_with_no_arguments_it_scans_this_folder_and_prints_only_the_report(site, repo):
    done = site.cli("scan", cwd=repo.path)
    assert done.stdout.startswith(
        "1. 2 exact copies of 92 tokens\n   a.py:1-9  totals\n   b.py:1-9  totals\n"
    )
    assert done.stdout.endswith("1 group of copies in 3 files: 18 of 29 lines (62.07%).\n")
    assert done.stderr == ""
    [job] = brakeline.list_jobs()
    assert [(each.phase, each.outcome) for each in job.receipts] == [
        (phase, "ok") for phase in ("inventory", "fingerprint", "match", "report")
    ]
    assert job.results == {}


def test_a_terminal_shows_a_progress_bar(site, repo):
    screen, terminal = pty.openpty()
    environment = site.environment() | {"TERM": "xterm"}
    with subprocess.Popen([*BRAKELINE, "scan", repo.path], stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with suppress(OSError), os.fdopen(screen, "rb", 0) as output:  # raised once the command has ended
            while more := output.read(4096):
                shown += more
    assert shown.index("━".encode()) < shown.index(b"2 exact copies")


def test_real_code_gives_one_report_cold_cached_and_on_any_number_of_workers(site, git_repo):
    library = Path(sysconfig.get_path("stdlib"))
    git_repo.commit({file.name: file.read_bytes() for file in sorted(library.glob("[a-m]*.py"))})

    def scan(*options, **settings):
        return site.json("scan", git_repo.path, "--format", "json", *options, **settings)

    cold, cached = scan(worker_concurrency=1), scan()
    refreshed = scan("--refresh", worker_concurrency=3)
    assert cold["summary"]["groups"] > 20
    assert findings(cold) == findings(cached) == findings(refreshed)
    assert len(brakeline.get(cold["job_id"]).children) > 1
    assert parsed(cold["job_id"]) == parsed(refreshed["job_id"]) >= cold["summary"]["files"]
    assert parsed(cached["job_id"]) == 0

    git_repo.commit({"new.py": TOTALS * 2})
    again = scan()
    assert parsed(again["job_id"]) == 0  # one file is not worth a job of its own
    assert again["summary"]["groups"] == cold["summary"]["groups"] + 1


def test_workers_that_share_no_disk_scan_a_group_and_share_the_cache(cluster, git_repos):
    for name in ("one", "two", "off"):
        url = git_repos(name, {f"{name}.py": f"# {name}\n{TOTALS}"}).url
        cluster.cli(
            "repo", "add", name, url, "--group", "web", "--disabled" if name == "off" else "--enabled"
        )
    first = cluster.start_worker()
    report = cluster.json("scan", "--group", "web", "--across", "--format", "json")
    assert places(report["groups"][0]) == [("one.py", 2, 10), ("two.py", 2, 10)]
    assert first.stop() == 0
    cluster.start_worker()
    again = brakeline.submit("scan", {"group": "web", "across": True}).wait(PATIENCE)
    assert findings(again.result) == findings(report)
    assert (parsed(report["job_id"]), parsed(again.id)) == (2, 0)


def test_a_past_report_comes_in_any_format_after_the_code_is_gone(site, repo):
    job = brakeline.run("scan", {"repos": [str(repo.path)], "fail_over": 1})
    repo.write(dict.fromkeys(PAIR))
    for format in FORMATS:
        assert site.cli("scan", "--job", job.id, "--format", format).stdout == scan_report(job.id, format)
    done = site.cli("scan", "--job", job.id, "--output", "page.html")
    assert done.stdout == ""
    assert "1 group of copies" in done.stderr
    assert "order.customer" in (site.folder / "page.html").read_text()


@pytest.mark.parametrize(("limit", "code"), [("62", 1), ("62.1", 0)])
def test_fail_over_sets_the_exit_code_and_still_writes_the_report(site, repo, limit, code):
    site.cli("scan", repo.path, "--fail-over", limit, "--output", "out.json", code=code)
    assert json.loads((site.folder / "out.json").read_text())["gates"][0]["passed"] == (code == 0)


def test_the_gate_in_the_settings_passes_a_move_and_fails_a_third_copy(site, repo):
    repo.commit({"brakeline.toml": '[scan]\nbaseline = "main"\nfail_on_new = true\n'})
    repo.write({"b.py": None, "lib/b.py": f"# moved\n\n{TOTALS}"})
    assert "Gate passed" in site.cli("scan", repo.path).stdout
    repo.write({"copy.py": f"\n{TOTALS}"})
    assert "copy.py:2-10  totals  (new)" in site.cli("scan", repo.path, code=1).stdout
    assert "Gate" not in site.cli("scan", repo.path, "--no-fail-on-new").stdout


def test_options_reach_the_scan(site, repo):
    options = "--min-tokens 20 --min-lines 2 --kinds exact,near --similarity 0.9 --exclude c.py --ref main"
    report = site.json("scan", repo.url, "--format", "json", *options.split())
    assert report["options"] == {
        "min_tokens": 20,
        "min_lines": 2,
        "kinds": ["exact", "near"],
        "similarity": 0.9,
        "across": False,
        "baseline": None,
        "tests": "apart",
    }
    assert report["skipped"] == [{"repo": "shop", "path": "c.py", "reason": "excluded"}]
    assert report["repos"][0]["commit"] == repo.git("rev-parse", "main")


@pytest.mark.parametrize("arguments", ["nowhere", ". --ref nowhere", ". --baseline nowhere"])
def test_a_missing_path_or_ref_fails_once_by_name(site, repo, arguments):
    done = site.cli("scan", *arguments.split(), cwd=repo.path, code=2)
    assert done.stdout == ""
    assert "nowhere" in done.stderr
    assert "Traceback" not in done.stderr
    [job] = brakeline.list_jobs()
    assert [receipt.outcome for receipt in job.receipts] == ["refused"]
    assert done.stderr.count(job.error) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--kinds fuzzy", "'exact', 'renamed' or 'near'"),
        ("--across", "needs at least two"),
        ("--group web", "no repository is in a group named 'web'"),
        ("--output absent/out.html", "cannot write absent/out.html"),
        ("--job scan-0", "there is no job 'scan-0'"),
        ("--job scan-0 --refresh", "takes only --format and --output"),
    ],
)
def test_bad_usage_is_refused_before_any_job(site, arguments, message):
    assert message in site.cli("scan", *arguments.split(), code=2).stderr
    assert brakeline.list_jobs() == []


def test_a_scan_that_failed_has_no_report(site):
    job = brakeline.run("scan", {"repos": ["nowhere"]})
    with pytest.raises(brakeline.InvalidInput, match="has no report: it is failed"):
        scan_report(job.id)


def test_the_cache_is_shown_kept_within_its_limit_and_cleared(site, git_repo):
    git_repo.write({f"m{n}.py": f"# {n}\n" + "a = [b, c]\n" * 3000 for n in range(6)})
    report = site.json("scan", git_repo.path, "--format", "json", scan_cache_mb=1)
    held = site.json("cache", "status", "--json", scan_cache_mb=1)
    assert 0 < held["entries"] < report["summary"]["files"] == 6
    assert held["bytes"] <= held["limit_bytes"] == 2**20
    assert site.cli("cache", "clear").stdout == f"Entries deleted: {held['entries']}\n"
    assert site.cli("cache", "status").stdout == "Entries: 0, in 0.0 of 1,024 MiB\n"


def test_hundreds_of_groups_are_described_alike_by_a_worker_and_from_the_cache(site, git_repo):
    operators = itertools.product("+-*/%&|^", repeat=3)
    code = "".join(
        f"def f{n}(a, b):\n    return [a.x{n} {p} b.y{n}({n}) {q} c {r} {n}.5 for c in a if c]\n"
        for n, (p, q, r) in enumerate(operators)
    )
    git_repo.commit({"a.py": code, "b.py": "".join(f"def{part}" for part in code.split("def")[:0:-1])})
    options = ("--format", "json", "--min-tokens", "20", "--min-lines", "1", "--kinds", "exact")
    cold, cached = (site.json("scan", git_repo.path, *options) for _ in range(2))
    assert findings(cold) == findings(cached)
    assert sorted([each["function"] for each in group["members"]] for group in cold["groups"]) == sorted(
        [f"f{n}"] * 2 for n in range(512)
    )


@pytest.mark.parametrize("cached", [False, True], ids=["before it is parsed", "before its code is quoted"])
def test_a_host_that_dies_in_mid_scan_does_not_sink_the_others(site, repo, git_repos, cached):
    other = git_repos("other", {"x.py": f"# other\n{TOTALS}"})
    if cached:
        site.cli("scan", other.url)
    brakeline.pause("scan.fingerprint")
    site.start_worker()
    job = brakeline.submit("scan", {"repos": [str(repo.path), other.url], "fail_over": 100})
    until(lambda: job.refresh().status == "waiting")
    for folder in (
        other.path,
        Path(site.environment()["BRAKELINE_HOME"], "mirrors"),
    ):  # as for a worker that has not cloned it
        shutil.rmtree(folder)
    brakeline.resume("scan.fingerprint")

    report = job.wait(PATIENCE).result
    quoted = {each["path"]: "code" in each for each in report["groups"][0]["members"]}
    assert quoted == {"a.py": True, "b.py": True} | ({"x.py": False} if cached else {})
    assert ["cannot read" in (each["error"] or "") for each in report["repos"]] == [False, not cached]
    assert all(gate["passed"] for gate in report["gates"]) == cached
