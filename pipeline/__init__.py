"""The work itself: how a pipeline is defined, and the pipelines that ship."""

from brakeline.errors import Refuse
from brakeline.pipeline.context import Context
from brakeline.pipeline.definition import Pipeline
from brakeline.pipeline.signals import FanOut, Later

__all__ = ["Context", "FanOut", "Later", "Pipeline", "Refuse"]
