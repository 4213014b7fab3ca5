"""Pytest fixtures for real, temporary git repositories."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pytest

Files = Mapping[str, str | bytes | None]

# The developer's own git configuration, such as commit signing, must not change a test.
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
}


class GitRepo:
    """A new git work tree on the branch `main`."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path = path.resolve()
        self.git("init", "--quiet", "--initial-branch=main")

    @property
    def url(self) -> str:
        """A URL for it, which Brakeline reads through a mirror as it does any remote."""
        return self.path.as_uri()

    def git(self, *args: str) -> str:
        """Run git here and return its output."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        done = subprocess.run(
            ["git", *args], cwd=self.path, env=inherited | _ENVIRONMENT, capture_output=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"git {' '.join(args)} failed: {done.stderr.decode(errors='replace')}")
        return os.fsdecode(done.stdout).strip()

    def write(self, files: Files) -> None:
        """Write files without committing them. None deletes one."""
        for name, content in files.items():
            file = self.path / name
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files: Files | None = None, message: str = "Change") -> str:
        """Write `files`, commit everything in the work tree, and return the commit's id."""
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def git_repos(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., GitRepo]]:
    """`git_repos(name, files)` makes a repository, with `files` committed if given. All are removed after."""
    root = tmp_path_factory.mktemp("repos")

    def make(name: str, files: Files | None = None) -> GitRepo:
        repo = GitRepo(root / name)
        if files is not None:
            repo.commit(files)
        return repo

    yield make
    shutil.rmtree(root)


@pytest.fixture
def git_repo(git_repos: Callable[..., GitRepo]) -> GitRepo:
    """One repository with no commits."""
    return git_repos("repo")
