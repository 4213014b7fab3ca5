"""The API's bodies. The answers' models only describe: a test holds the routes to them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from brakeline.api.jobs import Receipt
from brakeline.core.states import Reason, Status

Name = Annotated[str, Field(min_length=1, max_length=400)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewJob(Body):
    pipeline: Name
    payload: Any = None
    job_id: Name | None = Field(default=None, description="Any spelling of a known id returns that job.")
    priority: int = Field(default=0, ge=0, le=9, strict=True)
    run_at: AwareDatetime | None = None
    supersede: Name | None = Field(default=None, description="Cancels live jobs that have the same key.")
    partition: Name | None = Field(default=None, description="Such as a tenant. Partitions take turns.")
    start_within: float | None = Field(default=None, gt=0, allow_inf_nan=False, description="Seconds.")


class Signal(Body):
    name: Name
    data: Any = None


class ScheduleAction(BaseModel):
    name: str
    job_id: str | None


class Rerun(Body):
    from_failed: bool = Field(default=False, strict=True, description="Keep the phases that finished.")
    once: bool = Field(default=False, strict=True, description="Return the rerun that exists, if one does.")


class Bulk(Body):
    action: Literal["retry", "rerun", "cancel"]
    ids: list[Name] | None = Field(default=None, max_length=10_000)
    group: Name | None = None
    pipeline: Name | None = None
    error: Name | None = None
    since: Name | None = Field(default=None, description="Such as 2h.")
    from_failed: bool = Field(default=False, strict=True)
    dry_run: bool = Field(default=False, strict=True)
    before: float | None = Field(
        default=None, allow_inf_nan=False, description="From the last answer, to go on."
    )
    after: str = Field(default="", max_length=400, description="From the last answer, to go on.")


class FailureGroup(BaseModel):
    id: str
    count: int
    pipeline: str
    phase: str
    error: str | None
    example: str
    first_at: datetime
    last_at: datetime


class Problem(BaseModel):
    detail: str


class JobSummary(BaseModel):
    id: str
    pipeline: str
    status: Status
    reason: Reason | None
    attempt: int
    cap: int
    breaker: int
    phase: str
    error: str | None
    priority: int
    parent_id: str | None
    rerun_of: str | None
    created_at: datetime
    ended_at: datetime | None
    next_run_at: datetime | None
    pruned: bool
    generation: int
    made_by: str | None
    partition: str | None
    scheduled_for: datetime | None


class Job(JobSummary):
    why: str
    seen: str
    waiting_for: str | None
    progress: list[float] | None
    payload: Any
    result: Any
    receipts: list[Receipt]
    child_counts: dict[str, int]
    ancestry: list[str]
    reruns: list[str]
    undos: list[str]
    results: dict[str, Any]


class JobPage(BaseModel):
    jobs: list[JobSummary]
    next_cursor: str | None


class Pipeline(BaseModel):
    name: str
    paused: bool


class Retries(BaseModel):
    retrying: int
    on_last_attempt: int
    next_on_last_attempt: list[str]
    jobs_by_attempts: dict[str, int]
    retries: int
    brakes_last_engaged: dict[str, datetime | None]
