"""What a review can be asked for: in its payload, and under `[review]` in brakeline.toml."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, ConfigDict, Field, ValidationInfo, model_validator

from brakeline.core.payloads import KnownKeys
from brakeline.errors import InvalidInput
from brakeline.pipeline.repos.github import addresses
from brakeline.pipeline.repos.repo_config import checked_pattern
from brakeline.pipeline.repos.repository import RefField, RepositoryField
from brakeline.pipeline.scan import limits as scan_limits
from brakeline.pipeline.scan.testcode import Treatment

Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

Patterns = Annotated[list[Annotated[str, AfterValidator(checked_pattern)]], Field(max_length=1000)]
Label = Annotated[str, Field(min_length=1, max_length=50)]


class _Strict(KnownKeys):
    model_config = ConfigDict(strict=True, extra="forbid", hide_input_in_errors=True, defer_build=True)


class Analyser(_Strict):
    name: str = Field(min_length=1, max_length=40)
    command: str = Field(min_length=1, max_length=10_000)
    output: str | None = Field(default=None, min_length=1, max_length=500)
    """The file that the command writes its SARIF to. By default, standard output."""
    paths: Patterns = Field(default=[])
    """It runs only if one of these changed. By default, always."""
    severity: Severity | None = None
    """For all its results, in place of their own levels."""
    runner: Literal["local", "sandbox"] = "local"
    network: bool = False
    timeout: int = Field(default=300, ge=1, le=3000)


class Labels(_Strict):
    clean: Label | None = None
    findings: Label | None = None


class Config(_Strict):
    skip: Patterns = Field(default=[])
    max_files: int = Field(default=500, ge=1, le=5_000)
    max_lines: int = Field(default=20_000, ge=1, le=200_000)
    max_file_lines: int = Field(default=3_000, ge=1, le=200_000)
    max_file_bytes: int = Field(default=scan_limits.MIB, ge=1, le=scan_limits.FILE_BYTES)
    min_severity: Severity = "low"
    max_comments: int = Field(default=25, ge=1, le=200)
    fail_on: Severity | None = None
    duplication: bool = True
    tests: Treatment = "apart"
    model: bool = True
    second_pass: bool = False
    rules: list[Annotated[str, Field(min_length=1, max_length=1_000)]] = Field(default=[], max_length=50)
    analysers: list[Analyser] = Field(default=[], max_length=20)
    labels: Labels = Field(default_factory=Labels)
    sweep_merged: bool = False

    @model_validator(mode="after")
    def _analysers_have_their_own_names(self) -> Self:
        names = ["duplication", "model", *(each.name for each in self.analysers)]
        if len(set(names)) < len(names):
            raise InvalidInput("each analyser needs a name of its own, other than duplication and model")
        return self


class ReviewPayload(_Strict):
    repo: RepositoryField | None = None
    base: RefField | None = None
    head: RefField | None = None
    """By default HEAD, or the pull request's head as it is when the review starts."""
    pr: str | None = Field(default=None, max_length=500)
    post: bool = False
    model: bool = True
    fail_on: Severity | None = None
    tests: Treatment | None = None

    @model_validator(mode="after")
    def _one_change(self, info: ValidationInfo) -> Self:
        if self.pr is None:
            if self.repo is None or self.base is None:
                raise InvalidInput("give a repository and a base, or a pull request's URL")
            if self.post:
                raise InvalidInput("only the review of a pull request can be posted")
            return self
        if self.repo is not None or self.base is not None:
            raise InvalidInput("a pull request has its own repository and base, so give neither")
        if self.head is not None and not addresses.COMMIT.fullmatch(self.head):
            raise InvalidInput("the head of a pull request is given as a full commit id")
        if info.context is None or info.context.at_submit:
            pull = addresses.Pull.at(self.pr)
            self.pr = pull.url
            if info.context is not None and info.context.remote and not addresses.registered(pull.slug):
                raise InvalidInput("over HTTP or MCP a pull request must belong to a registered repository")
        return self
