"""The registry of repositories."""

import pytest

from brakeline import InvalidInput, NotFound
from brakeline.pipeline.repos.api import add_repo, list_repos, remove_repo, update_repo


def test_a_repository_is_added_changed_listed_and_removed(site, git_repo):
    options = "--priority 5 --frequency weekly --group web --group api --exclude docs/ --credential deploy"
    site.cli("repo", "add", "shop", ".", *options.split(), cwd=git_repo.path)
    site.cli("repo", "set", "shop", "--disabled", "--credential", "", "--group", "web")
    [listed] = site.json("repo", "list", "--json")
    assert listed == {
        "reviews": True,
        "name": "shop",
        "location": str(git_repo.path),
        "credential": None,
        "require_sandbox": False,
        "priority": 5,
        "frequency": "weekly",
        "groups": ["web"],
        "excludes": ["docs/"],
        "enabled": False,
        "scanned_at": None,
    }
    row = site.cli("repo", "list").stdout.splitlines()[1]
    assert row.split(maxsplit=2)[2].split() == [
        "weekly",
        "5",
        "web",
        "never",
        "disabled,",
        "excludes",
        "docs/",
    ]
    site.cli("repo", "remove", "shop")
    assert list_repos() == []


def test_adding_again_changes_nothing_and_never_overwrites(ledger, git_repo):
    first = add_repo("shop", git_repo.url, groups=["web"])
    assert add_repo("shop", git_repo.url, groups=["web"]) == first
    with pytest.raises(InvalidInput, match="already registered"):
        add_repo("shop", str(git_repo.path))
    assert list_repos() == [first]


@pytest.mark.parametrize("action", [remove_repo, lambda name: update_repo(name, priority=1)])
def test_an_unknown_name_is_refused_with_the_known_ones(ledger, git_repo, action):
    add_repo("shop", git_repo.url)
    with pytest.raises(NotFound, match="'shpo'; the registered ones are: shop"):
        action("shpo")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "a/b"}, "the name of a repository"),
        ({"frequency": "hourly"}, "daily, weekly, monthly, on-demand"),
        ({"groups": ["a b"]}, "the name of a group"),
        ({"priority": 10**12}, "a priority lies between"),
        ({"credential": "ghp_" + "x" * 36}, "^a credential is given by its name[^x]*$"),
        ({"location": "nowhere"}, "nowhere is neither a folder nor a git URL"),
        ({"colour": "red"}, "unknown field 'colour'"),
    ],
)
def test_a_bad_field_is_refused_and_nothing_is_stored(site, fields, message):
    with pytest.raises(InvalidInput, match=message):
        add_repo(**{"name": "shop", "location": ".", **fields})
    assert list_repos() == []
