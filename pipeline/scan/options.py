"""What a scan can be asked for: in its payload, or under `[scan]` in brakeline.toml."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from brakeline.core.payloads import KnownKeys
from brakeline.errors import InvalidInput, Refuse
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.repo_config import checked_pattern
from brakeline.pipeline.repos.repository import RefField, Repository, RepositoryField, as_submitted
from brakeline.pipeline.scan import limits, revisions
from brakeline.pipeline.scan.testcode import Treatment

Pattern = Annotated[str, AfterValidator(checked_pattern)]
GATES = frozenset(["baseline", "fail_over", "fail_on_new", "fail_on_unread"])


class Options(BaseModel):
    """None means not set, so that the payload can override brakeline.toml one option at a time."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, defer_build=True)

    min_tokens: int | None = Field(default=None, ge=10, le=100_000, strict=True)
    min_lines: int | None = Field(default=None, ge=1, le=100_000, strict=True)
    kinds: list[Literal["exact", "renamed", "near"]] | None = Field(default=None, min_length=1)
    similarity: float | None = Field(default=None, ge=0.5, le=1)
    across: bool | None = None
    exclude: list[Pattern] = Field(default=[], max_length=1000)
    tests: Treatment | None = None
    test_patterns: list[Pattern] = Field(default=[], max_length=1000)
    fail_over: float | None = Field(default=None, ge=0, le=100)
    baseline: RefField | None = None
    fail_on_new: bool | None = None
    fail_on_unread: bool | None = None

    def over(self, configured: "Options") -> "Options":
        """These options, with the configured ones where they set none. Patterns are kept apart."""
        given = self.model_dump(include=set(Options.model_fields), exclude_none=True)
        return Options(**configured.model_dump(exclude_none=True) | given)


class ScanPayload(Options, KnownKeys):
    repos: list[RepositoryField] = Field(default=[], max_length=limits.REPOSITORIES)
    group: str | None = None
    """Its enabled repositories are added to `repos` at submit."""
    ref: RefField | None = None
    refresh: bool = False
    staged: bool = False
    staged_tree: str | None = Field(default=None, pattern=r"^[0-9a-f]{40,64}$")
    """What was staged at submit. Only the submitter knows which index a commit in progress uses."""

    @model_validator(mode="after")
    def _with_the_group(self, info: ValidationInfo) -> Self:
        if self.group is not None and (info.context is None or info.context.at_submit):
            self.repos += [as_submitted(found.name, info) for found in repositories.in_group(self.group)]
        self.repos = list(dict.fromkeys(self.repos))
        if not self.repos:
            raise InvalidInput("name at least one repository, or a group")
        if len(self.repos) > limits.REPOSITORIES:
            raise InvalidInput(f"one scan reads at most {limits.REPOSITORIES} repositories")
        if self.across and len(self.repos) < 2:
            raise InvalidInput("--across keeps copies between repositories, so it needs at least two")
        if self.staged and self.staged_tree is None:
            self.staged_tree = revisions.staged_tree(self._staged_folder(info))
        if self.staged_tree and not self.staged:
            raise InvalidInput("staged_tree is filled in at submit; give `staged` instead")
        return self

    def _staged_folder(self, info: ValidationInfo) -> Path:
        if self.ref is not None:
            raise InvalidInput("--staged and --ref each say what to scan; give one of them")
        remote = info.context is not None and info.context.remote
        try:
            folder = None if remote or self.repos[1:] else Repository.named(self.repos[0]).folder()
        except Refuse as error:
            raise InvalidInput(str(error)) from None
        if folder is None:
            raise InvalidInput("--staged reads the index of one repository, which must be on this machine")
        return folder
