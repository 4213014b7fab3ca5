"""The duplicate-code scan. Importing this package defines its pipelines."""

from brakeline.pipeline.scan import phases

__all__ = ["phases"]
