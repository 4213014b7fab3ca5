"""The duplicate-code scan."""

from brakeline.plugins import Plugin

plugin = Plugin(__name__, pipelines={"scan": "phases"}, requires=["repos"])
