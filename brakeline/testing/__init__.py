"""For testing your own pipelines. Put `pytest_plugins = ["brakeline.testing"]` in your conftest.py."""

from brakeline.testing.pipelines import brakeline_home, run, submitted
from brakeline.testing.repos import GitRepo, git_repo, git_repos

__all__ = ["GitRepo", "brakeline_home", "git_repo", "git_repos", "run", "submitted"]
