"""Reading a change from git, with no worker."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from brakeline import InvalidInput, Refuse
from brakeline.pipeline.review import limits
from brakeline.pipeline.review.change import read_range
from tests.pipeline.review.driving import branch, change_of

pytestmark = pytest.mark.usefixtures("module_site")

TEN = "".join(f"line {number}\n" for number in range(1, 11))


def added(file):
    return {line.new: line.text for line in file.lines if line.sign == "+"}


def left_out(change):
    return {file.path: file.left_out for file in change.files if file.left_out}


def test_the_diff_runs_from_the_merge_base_whatever_the_base_did_since(git_repo):
    fork = git_repo.commit({"a.txt": TEN})
    branch(git_repo, {}, {"a.txt": TEN + "mine\n"}).git("checkout", "--quiet", "main")
    git_repo.commit({"theirs.txt": "x\n"})
    change = read_range(str(git_repo.path), "main", "topic", git_repo.path.parent)
    assert [(file.path, added(file)) for file in change.files] == [("a.txt", {11: "mine"})]
    assert git_repo.git("rev-parse", f"{change.merge_base}~") == fork


def test_renames_deletions_binaries_and_links_are_each_told_apart(git_repo):
    git_repo.commit({"old.txt": TEN, "same.txt": "kept\n" * 5, "gone.txt": "bye\n", "logo.png": b"\x89PNG\0"})
    (git_repo.path / "link").symlink_to("old.txt")
    git_repo.git("checkout", "--quiet", "-b", "topic")
    moved = {"old.txt": None, "new.txt": TEN + "more\n", "same.txt": None, "dir/same.txt": "kept\n" * 5}
    git_repo.commit(moved | {"gone.txt": None, "logo.png": b"\x89PNG\0\1", "nul.py": "x = 1\0\n"})
    change = change_of(git_repo)
    files = {file.path: file for file in change.files}
    assert (files["new.txt"].status, files["new.txt"].old_path) == ("renamed", "old.txt")
    assert added(files["new.txt"]) == {11: "more"}
    assert (files["dir/same.txt"].status, files["dir/same.txt"].patch) == ("renamed", "")
    assert "-bye" in files["gone.txt"].patch
    binaries = {"logo.png": "binary", "nul.py": "binary"}
    assert left_out(change) == {"gone.txt": "deleted", "link": "a symbolic link", **binaries}
    assert files["logo.png"].by_design and not files["nul.py"].by_design


def test_odd_file_names_keep_their_own_lines(git_repo):
    names = [
        "a b.py",
        'q"uote.py',
        "tab\there.py",
        "new\nline.py",
        "café/名前.py",
        "-n.py",
        "back\\slash.py",
        ":(x)*.py",
    ]
    branch(git_repo, {}, {name: f"{name!r}\n" for name in names} | {os.fsdecode(b"caf\xe9.py"): "latin\n"})
    found = {file.path: added(file) for file in change_of(git_repo).files}
    assert found == {name: {1: repr(name)} for name in names} | {"caf\\xe9.py": {1: "latin"}}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.removesuffix("\n").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "no last newline"],
)
def test_how_a_file_was_saved_changes_no_line(git_repo, saved):
    after = TEN.replace("line 2\n", "line 2\nnew é\x0c\u2028x\n").replace("line 10", "last")
    branch(
        git_repo,
        {"both.txt": saved(TEN), "converted.txt": TEN},
        dict.fromkeys(["both.txt", "converted.txt"], saved(after)),
    )
    for file in change_of(git_repo).files:
        assert (added(file), file.removed) == ({3: "new é\x0c\u2028x", 11: "last"}, {10})


def test_a_file_that_holds_a_diff_is_only_text(git_repo):
    patch = "diff --git a/old/0 b/new/0\n--- a/old/0\n+++ b/new/0\n@@ -1 +1 @@\n-a\n+b\n\\ No newline\n"
    [file] = change_of(branch(git_repo, {}, {"fix.patch": patch})).files
    assert list(added(file).values()) == patch.splitlines()


def test_neither_attributes_nor_git_configuration_can_hide_a_file(git_repo, tmp_path, monkeypatch):
    branch(git_repo, {"a.py": TEN}, {".gitattributes": "*.py -diff\n", "a.py": TEN + "hidden\n"})
    (tmp_path / "config").write_text(
        "[diff]\nnoprefix = true\ncontext = 0\nexternal = false\n[color]\nui = always\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    file = change_of(git_repo).reviewed["a.py"]
    assert (added(file), sorted(file.shown)) == ({11: "hidden"}, [8, 9, 10, 11])


def test_the_stored_diff_applies_with_git(git_repo):
    before = {"a b.txt": TEN, "old.txt": TEN * 2, "gone.txt": "x\n", "crlf.txt": "a\r\nb\r\n"}
    after = {"a b.txt": TEN + "end", "old.txt": None, 'é"w.txt': TEN * 2 + "y\n", "gone.txt": None}
    branch(git_repo, before, after | {"crlf.txt": "a\r\nc\r\n", "added.txt": "z\n"})
    patch = git_repo.path.parent / "patch"
    patch.write_bytes("".join(file.unified() for file in change_of(git_repo).files).encode())
    git_repo.git("checkout", "--quiet", "main")
    git_repo.git("apply", "--index", str(patch))
    assert git_repo.git("write-tree") == git_repo.git("rev-parse", "topic^{tree}")


@settings(max_examples=4, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.lists(st.sampled_from(["keep"] * 4 + ["add", "drop"]), max_size=40), min_size=8, max_size=8)
)
def test_every_kept_line_is_followed_to_its_new_number(git_repos, scripts):
    def text(script, without):
        return "first\n" + "".join(f"{at}\n" for at, step in enumerate(script) if step != without)

    before, after = (
        {f"{n}.txt": text(each, gone) for n, each in enumerate(scripts)} for gone in ("add", "drop")
    )
    for file in change_of(branch(git_repos(os.urandom(6).hex()), before, after)).files:
        old, new = before[file.path].split(), after[file.path].split()
        assert all(file.moved(at) == new.index(line) + 1 for at, line in enumerate(old, 1) if line in new)
        assert all(new[at - 1] == line for at, line in file.shown.items())


def test_the_base_branch_sets_the_rules_and_the_change_cannot(git_repo):
    config = '[review]\nskip = ["docs/", "!vendor/ours/"]\n'
    files = ["docs/a.md", "a.py", "vendor/x.py", "vendor/ours/y.py", "uv.lock", "app.min.js"]
    branch(
        git_repo,
        {"brakeline.toml": config},
        dict.fromkeys(files, "1\n") | {"brakeline.toml": '[review]\nskip = ["*"]\n'},
    )
    assert left_out(change_of(git_repo)) == {
        "docs/a.md": "skipped by brakeline.toml",
        "vendor/x.py": "vendored",
        "uv.lock": "a lock file",
        "app.min.js": "minified",
    }


def test_each_limit_names_itself_and_code_goes_first(git_repo):
    config = "[review]\nmax_files = 2\nmax_lines = 12\nmax_file_lines = 10\nmax_file_bytes = 500\n"
    files = {
        "0.md": "x\n",
        "a.py": TEN,
        "b.py": TEN + "x\n",
        "c.py": "x" * 501,
        "d.py": "x\n" * 3,
        "e.py": "x\n",
    }
    change = change_of(branch(git_repo, {"brakeline.toml": config}, files))
    assert left_out(change) == {
        "0.md": "past max_files (2)",
        "b.py": "more changed lines than max_file_lines (10)",
        "c.py": "larger than max_file_bytes (500)",
        "d.py": "past max_lines (12)",
    }
    assert not any(file.by_design or file.patch for file in change.files if file.left_out)


def test_a_change_past_the_hard_limit_is_refused(git_repo, monkeypatch):
    monkeypatch.setattr(limits, "CHANGED_FILES", 1)
    with pytest.raises(Refuse, match="touches 2 files"):
        change_of(branch(git_repo, {}, {"a": "1", "b": "2"}))


def test_from_a_subfolder_the_whole_work_tree_is_reviewed(git_repo):
    branch(git_repo, {"sub/a.py": "1\n"}, {"top.py": "2\n"})
    assert list(read_range(str(git_repo.path / "sub"), "main", "HEAD", git_repo.path.parent).reviewed) == [
        "top.py"
    ]


def test_a_shallow_clone_says_how_to_get_the_merge_base(git_repo, git_repos):
    branch(git_repo, {"a": "1"}, {"a": "2"})
    clone = git_repos("clone")
    clone.git("fetch", "--quiet", "--depth=1", "--update-head-ok", git_repo.url, "main:main", "topic:topic")
    with pytest.raises(Refuse, match="git fetch --unshallow"):
        read_range(str(clone.path), "main", "topic", clone.path.parent)


@pytest.mark.parametrize(
    ("section", "said"),
    [
        ("max_coments = 3", "unknown key 'max_coments'; the valid ones are .*max_comments"),
        ('min_severity = "grave"', "min_severity: Input should be 'low', 'medium' or 'high'"),
        ('skip = "docs"', "skip: Input should be a valid list"),
        ('analysers = [{name = "x", command = "y", runner = "docker"}]', "'local' or 'sandbox'"),
        ('analysers = [{name = "x", cmd = "y"}]', "unknown key 'cmd'; the valid ones are name, command"),
        ('analysers = [{name = "x", command = "y"}, {name = "x", command = "z"}]', "name of its own"),
    ],
)
def test_a_broken_configuration_is_refused_with_its_cause(git_repo, section, said):
    with pytest.raises(InvalidInput, match=said):
        change_of(branch(git_repo, {"brakeline.toml": f"[review]\n{section}\n"}, {}))
