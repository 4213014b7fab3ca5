"""Repositories: registering, fetching and reading them, and running their commands."""

from brakeline.plugins import Plugin

plugin = Plugin(
    __name__, pipelines={"upkeep.mirrors": "retention"}, exports={"api": "add_repo list_repos remove_repo"}
)
