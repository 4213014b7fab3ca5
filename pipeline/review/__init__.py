"""The review of a change or a pull request. Importing this package defines its pipelines."""

from brakeline.pipeline.review import phases

__all__ = ["phases"]
