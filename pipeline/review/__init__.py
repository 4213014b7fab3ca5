"""The review of a change or a pull request. Importing this package defines its pipelines."""

from brakeline.pipeline.review import phases
from brakeline.pipeline.review.github import jobs

__all__ = ["jobs", "phases"]
