"""The pipelines that this process has the code of."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from brakeline import django_settings
from brakeline.core import django_support
from brakeline.errors import InvalidInput
from brakeline.plugins import Plugin, installed
from brakeline.settings import loaded_plugins, settings

if TYPE_CHECKING:
    from brakeline.core.definition import Pipeline

_ENGINE = Plugin("brakeline.maintenance", pipelines={"drill": "drill", "upkeep": "pipelines"})

_defined: dict[str, tuple[Pipeline, str]] = {}


def _owner(name: str) -> Plugin | None:
    """The installed plugin, or the engine, that has a pipeline of this name."""
    return next((each for each in (*installed().values(), _ENGINE) if each.module_of(name)), None)


def _is_loaded(owner: Plugin | None) -> TypeGuard[Plugin]:
    return owner is not None and (owner is _ENGINE or owner in loaded_plugins().values())


def is_part(name: str) -> bool:
    """Whether it is a pipeline that only a built-in one's own code starts."""
    owner = _owner(name)
    return "." in name and owner is not None and (_is_loaded(owner) or name not in _defined)


def add(pipeline: Pipeline, module: str) -> None:
    """A module may define a name again, as a reload or a notebook does. Two modules may not share one."""
    if owner := _owner(pipeline.name):
        is_its_own = f"{module}.".startswith(f"{owner.package}.")
        if _is_loaded(owner) and not is_its_own:
            way_out = "" if owner is _ENGINE else ", or leave its plugin out with BRAKELINE_PLUGINS"
            raise InvalidInput(
                f"the name {pipeline.name!r} belongs to a built-in pipeline; choose another{way_out}"
            )
        if is_its_own and not _is_loaded(owner):
            return
    first = _defined.get(pipeline.name, (None, module))[1]
    # A script that is also in BRAKELINE_IMPORTS is loaded under two names.
    if first != module and "__main__" not in (first, module):
        raise InvalidInput(f"pipeline {pipeline.name!r} is defined twice, in {first} and in {module}")
    _defined[pipeline.name] = pipeline, module


def has_schedule(name: str) -> bool:
    return any(name in pipeline.schedules for pipeline, _module in _defined.values())


def is_defined(name: str) -> bool:
    return name in _defined


def is_engines(name: str) -> bool:
    return _ENGINE.module_of(name) is not None


@contextmanager
def _importing(what: str) -> Iterator[None]:
    # As `celery -A` does, and for the import alone: the folder may be a repository under review.
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    try:
        django_support.set_up()
        yield
    except Exception as error:
        raise InvalidInput(f"{what}, which failed to import: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)


def _import_users_modules() -> None:
    for module in settings().imports:
        if module not in sys.modules:
            with _importing(f"BRAKELINE_IMPORTS names {module!r}"):
                importlib.import_module(module)
    if not django_support.is_set_up() and django_settings.project() is not None:
        with _importing("DJANGO_SETTINGS_MODULE names a project"):
            pass  # as Django is set up, the app imports each `pipelines.py`


def find(name: str) -> Pipeline | None:
    """Imports only what it takes to find `name`."""
    if name not in _defined:
        if _is_loaded(owner := _owner(name)):
            importlib.import_module(str(owner.module_of(name)))
        else:
            _import_users_modules()
    return _defined[name][0] if name in _defined else None


def everything() -> dict[str, Pipeline]:
    for each in (*loaded_plugins().values(), _ENGINE):
        for module in each.pipelines.values():
            importlib.import_module(f"{each.package}.{module}")
    _import_users_modules()
    return {name: pipeline for name, (pipeline, _module) in _defined.items() if pipeline.phases}
