"""The one place where a workload meets the engine. docs/plugins.md is its manual.

A plugin is a package, found through the entry-point group `brakeline.plugins`. As in a Django app, the
engine looks in it for modules of known names, and imports each only when it needs that part.
"""

import importlib
import importlib.util
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brakeline.errors import InvalidInput

if TYPE_CHECKING:
    from brakeline.ledger.database import reading as reading
    from brakeline.ledger.database import transaction as transaction
    from brakeline.ledger.tables import JOB_ID as JOB_ID
    from brakeline.settings import BaseSettings as BaseSettings
    from brakeline.web.pages.rendering import page as page

HOUR = 3600
DAY = 24 * HOUR

# Imported on first use, since every command imports this module.
_TOOLS = {
    "BaseSettings": "settings",
    "JOB_ID": "ledger.tables",
    "reading": "ledger.database",
    "transaction": "ledger.database",
    "page": "web.pages.rendering",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _TOOLS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(f"brakeline.{_TOOLS[name]}:{name}")


@dataclass(frozen=True)
class Entry:
    """A periodic entry. Its round runs beside the pool with no time limit, so long work is a job."""

    name: str
    run: str  # "module:function", called with no arguments
    every: int  # seconds
    at: int | None = None  # seconds into each period, in UTC; by default, one period after the last round
    without_beat: bool = False  # each worker also ticks it by itself, so it runs while beat is down

    @property
    def task(self) -> str:
        return f"brakeline.{self.name}"

    @property
    def tick_seconds(self) -> int:
        """A rare entry is asked for hourly, so a round that was missed is caught up."""
        return min(self.every, HOUR)


@dataclass(frozen=True, eq=False)
class Plugin:
    package: str
    pipelines: Mapping[str, str] = field(default_factory=dict)
    """The module that defines each pipeline, and any whose name starts with that one's and a dot."""
    requires: Sequence[str] = ()
    exports: Mapping[str, str] = field(default_factory=dict)
    """The names, separated by spaces, that each module adds to `brakeline`."""

    @property
    def folder(self) -> Path:
        return Path(importlib.import_module(self.package).__path__[0])

    def has(self, module: str) -> bool:
        return importlib.util.find_spec(f"{self.package}.{module}") is not None

    def hook(self, module: str, name: str) -> Any:
        """None if the plugin lacks the module, or the module lacks the name."""
        if not self.has(module):
            return None
        return getattr(importlib.import_module(f"{self.package}.{module}"), name, None)

    def module_of(self, pipeline: str) -> str | None:
        found = self.pipelines.get(pipeline) or self.pipelines.get(pipeline.partition(".")[0])
        return found and f"{self.package}.{found}"


class Plugins(dict[str, Plugin]):
    def hooks(self, module: str, name: str) -> list[Any]:
        return [found for each in self.values() if (found := each.hook(module, name)) is not None]

    def merged(self, module: str, name: str) -> dict[Any, Any]:
        return {key: value for each in self.hooks(module, name) for key, value in each.items()}

    def only(self, names: Sequence[str]) -> "Plugins":
        """These, and those that they require."""
        wanted = list(names)
        for name in wanted:
            if name not in self:
                raise InvalidInput(
                    f"the plugin {name!r} is not installed; BRAKELINE_PLUGINS takes "
                    + ", ".join([*self, "none"])
                )
            wanted += [each for each in self[name].requires if each not in wanted]
        return Plugins({name: each for name, each in self.items() if name in wanted})


@cache
def installed() -> Plugins:
    found = Plugins()
    for point in sorted(entry_points(group="brakeline.plugins"), key=lambda point: point.name):
        try:
            plugin = point.load()
        except Exception as error:
            raise InvalidInput(
                f"the plugin {point.name!r} failed to import: {type(error).__name__}: {error}"
            ) from error
        if not isinstance(plugin, Plugin):
            raise InvalidInput(f"the entry point {point.name} = {point.value} is not a brakeline Plugin")
        found[point.name] = plugin
    return found
