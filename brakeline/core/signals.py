"""What a phase raises or returns when it has no plain result."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from brakeline.core import bounds
from brakeline.errors import BrakelineError

if TYPE_CHECKING:
    from brakeline.core.definition import Pipeline


class Later(BrakelineError):
    """Raised by a phase that can do nothing yet: it frees its slot and runs again after `seconds`."""

    def __init__(self, seconds: float, why: str = "") -> None:
        self.seconds = bounds.seconds("the wait of Later", seconds, most=30 * bounds.DAY)
        super().__init__(why or f"the phase asked to wait {seconds:g} s")


class AwaitingSignal(BaseException):
    """How `ctx.wait_for` leaves its phase. `except Exception` lets it through."""

    def __init__(self, name: str, seconds: float) -> None:
        self.name, self.seconds = name, seconds
        super().__init__(f"waiting up to {seconds:g} s for the signal {name!r}")


@dataclass(frozen=True)
class FanOut:
    """Returned by a phase to run one child job a payload. The next phase gets their results, in order.

    With `partial`, a child that fails leaves `None` in its place instead of failing the parent.
    `carry` is JSON that the next phase reads as `ctx.carry`.
    """

    pipeline: str | Pipeline
    payloads: Iterable[Any]
    _: KW_ONLY
    partial: bool = False
    carry: Any = None
