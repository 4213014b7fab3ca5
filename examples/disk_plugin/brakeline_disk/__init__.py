"""Records how full a disk is: a pipeline, a setting, a table, a command and a page."""

from brakeline.plugins import Plugin

plugin = Plugin(__name__, pipelines={"disk": "phases"})
