"""The pipelines that this process has the code of."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from brakeline.errors import InvalidInput
from brakeline.pipeline import django_support
from brakeline.settings import settings

if TYPE_CHECKING:
    from brakeline.pipeline.definition import Pipeline

# Each module defines the pipeline of that name, and any whose name starts with it and a dot.
BUILT_IN = {
    "scan": "brakeline.pipeline.scan",
    "drill": "brakeline.pipeline.drill",
    "review": "brakeline.pipeline.review",
    "verify": "brakeline.pipeline.verify.phases",
    "upkeep": "brakeline.pipeline.upkeep.phases",
}

_defined: dict[str, tuple[Pipeline, str]] = {}


def _built_in_module(name: str) -> str | None:
    return BUILT_IN.get(name.partition(".")[0])


def is_part(name: str) -> bool:
    """Whether it is a pipeline that only a built-in one's own code starts."""
    return "." in name and _built_in_module(name) is not None


def add(pipeline: Pipeline, module: str) -> None:
    """A module may define a name again, as a reload or a notebook does. Two modules may not share one."""
    if (home := _built_in_module(pipeline.name)) and not module.startswith(home):
        raise InvalidInput(f"the name {pipeline.name!r} belongs to a built-in pipeline; choose another")
    first = _defined.get(pipeline.name, (None, module))[1]
    # A script that is also in BRAKELINE_IMPORTS is loaded under two names.
    if first != module and "__main__" not in (first, module):
        raise InvalidInput(f"pipeline {pipeline.name!r} is defined twice, in {first} and in {module}")
    _defined[pipeline.name] = pipeline, module


def _import_users_modules() -> None:
    for module in settings().imports:
        if module in sys.modules:
            continue
        # As `celery -A` does, and for the import alone: the folder may be a repository under review.
        folder = str(Path.cwd())
        sys.path.insert(0, folder)
        try:
            django_support.set_up()
            importlib.import_module(module)
        except Exception as error:
            raise InvalidInput(
                f"BRAKELINE_IMPORTS names {module!r}, which failed to import: {type(error).__name__}: {error}"
            ) from error
        finally:
            sys.path.remove(folder)


def find(name: str) -> Pipeline | None:
    """Imports only what it takes to find `name`."""
    if name not in _defined:
        if module := _built_in_module(name):
            importlib.import_module(module)
        else:
            _import_users_modules()
    return _defined[name][0] if name in _defined else None


def everything() -> dict[str, Pipeline]:
    for module in BUILT_IN.values():
        importlib.import_module(module)
    _import_users_modules()
    return {name: pipeline for name, (pipeline, _module) in _defined.items() if pipeline.phases}
