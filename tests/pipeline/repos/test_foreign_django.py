"""A change's Django settings are code, which looking at the change must not run."""

import pytest


@pytest.mark.parametrize("command", [["scan", "."], ["review", "--base=HEAD~1"]])
def test_the_checkouts_django_settings_are_not_imported(site, git_repo, command):
    git_repo.commit({"a.py": "x = 1\n"})
    git_repo.commit({"shop_settings.py": f"open({str(site.folder / 'ran')!r}, 'w').close()\n"})
    env = {"DJANGO_SETTINGS_MODULE": "shop_settings"}
    site.cli(*command, cwd=git_repo.path, env=env)
    assert not (site.folder / "ran").exists()
    site.cli("jobs", "list", cwd=git_repo.path, env=env)
    assert (site.folder / "ran").exists()
