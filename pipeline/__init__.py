"""The workloads, each a plugin. The names that define a pipeline can be imported from here too."""

from typing import TYPE_CHECKING, Any

import brakeline

if TYPE_CHECKING:
    from brakeline import Context, FanOut, Later, Pipeline, Refuse

__all__ = ["Context", "FanOut", "Later", "Pipeline", "Refuse"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(brakeline, name)
