"""The `BRAKELINE_…` names in the settings of a Django project that has installed the app."""

import importlib.util
import logging
import os
import sys
from pathlib import Path
from typing import Any

from brakeline.errors import InvalidInput

log = logging.getLogger(__name__)

APP = "brakeline.django"

_unreadable: set[str] = set()


def _import(module: str) -> Any:
    folder = str(Path.cwd())  # as Celery does, and for the import alone
    sys.path.insert(0, folder)
    try:
        return importlib.import_module(module)
    except Exception as error:  # the project may have nothing to do with this command
        _unreadable.add(module)
        log.warning("going on without the Django settings in %s: %s", module, type(error).__name__)
        return None
    finally:
        sys.path.remove(folder)


def project() -> Any:
    """Its settings, or None. This never configures Django, since it may be called while they are imported."""
    conf, module = sys.modules.get("django.conf"), os.environ.get("DJANGO_SETTINGS_MODULE")
    found = getattr(conf, "settings", None)
    if found is None or not found.configured:
        is_named = module and module not in _unreadable and importlib.util.find_spec("django")
        found = _import(str(module)) if is_named else None
    apps = getattr(found, "INSTALLED_APPS", ())
    return found if any(f"{app}.".startswith(f"{APP}.") for app in apps) else None


def _text(name: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(_text(name, each) for each in value)
    if not isinstance(value, str | int | float | os.PathLike | None):
        raise InvalidInput(
            f"{name} in Django's settings is a {type(value).__name__}; use a string, number, path or list"
        )
    return "" if value is None else str(value)


def variables(prefix: str) -> dict[str, str]:
    """As the environment would spell them."""
    found = project()
    if hasattr(found, prefix.rstrip("_")):
        raise InvalidInput(
            f"in Django's settings, give each its own line, such as {prefix}LOG_FORMAT = 'json'"
        )
    return {name: _text(name, getattr(found, name)) for name in dir(found) if name.startswith(prefix)}
