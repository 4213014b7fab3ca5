"""What a scan can be asked for: in its payload, or under `[scan]` in brakeline.toml."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from brakeline.core.payloads import KnownKeys
from brakeline.errors import InvalidInput
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.repo_config import checked_pattern
from brakeline.pipeline.repos.repository import RefField, RepositoryField, as_submitted
from brakeline.pipeline.scan import limits


class Options(BaseModel):
    """None means not set, so that the payload can override brakeline.toml one option at a time."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, defer_build=True)

    min_tokens: int | None = Field(default=None, ge=10, le=100_000, strict=True)
    min_lines: int | None = Field(default=None, ge=1, le=100_000, strict=True)
    kinds: list[Literal["exact", "renamed", "near"]] | None = Field(default=None, min_length=1)
    similarity: float | None = Field(default=None, ge=0.5, le=1)
    across: bool | None = None
    exclude: list[Annotated[str, AfterValidator(checked_pattern)]] = Field(default=[], max_length=1000)
    fail_over: float | None = Field(default=None, ge=0, le=100)
    baseline: RefField | None = None
    fail_on_new: bool | None = None

    def over(self, configured: "Options | None") -> "Options":
        """These options, with the configured ones where they set none. Excludes are kept apart."""
        merged = configured.model_dump(exclude_none=True) if configured else {}
        merged |= self.model_dump(include=set(Options.model_fields), exclude_none=True)
        if merged.get("fail_on_new") and not merged.get("baseline"):
            raise InvalidInput("--fail-on-new needs a ref to compare with: add --baseline REF")
        return Options(**merged)


class ScanPayload(Options, KnownKeys):
    repos: list[RepositoryField] = Field(default=[], max_length=limits.REPOSITORIES)
    group: str | None = None
    """Its enabled repositories are added to `repos` at submit."""
    ref: RefField | None = None
    refresh: bool = False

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
        return self
