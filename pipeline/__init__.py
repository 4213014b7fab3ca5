"""The work itself: how a pipeline is defined, and the pipelines that ship."""
