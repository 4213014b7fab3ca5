"""The `BRAKELINE_…` settings: the engine's, and the base of each plugin's."""

import difflib
import io
import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_origin

import platformdirs
import pydantic_settings
import webencodings
from dotenv.parser import parse_stream
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator

from brakeline import broker_url, django_settings
from brakeline.errors import InvalidInput
from brakeline.plugins import Plugins, installed
from brakeline.tasks.compat import raw_environment

log = logging.getLogger(__name__)

PREFIX = "BRAKELINE_"

Whole = Annotated[int, Field(ge=0, lt=2**31)]
Count = Annotated[int, Field(ge=1, lt=2**31)]
Secret = Annotated[str | None, Field(repr=False)]
_ANY_CASE = BeforeValidator(lambda text: text and text.lower())


class BaseSettings(pydantic_settings.BaseSettings):
    """One field a variable. A tuple is comma-separated, and a field with `repr=False` is a secret."""

    model_config = pydantic_settings.SettingsConfigDict(env_prefix=PREFIX, frozen=True, enable_decoding=False)

    @classmethod
    def current(cls) -> Self:
        return _in_force()[cls]  # type: ignore[return-value]

    @classmethod
    def settings_customise_sources(cls, settings_cls: Any, *_: Any, **sources: Any) -> tuple[Any, ...]:
        # The library's own reader of `.env` would expand a `$` in a token.
        ours = {name.lower(): text for name, text in _variables().items() if cls.reads(name)}
        sources["env_settings"].env_vars = ours
        return (sources["env_settings"],)

    @classmethod
    def reads(cls, variable: str) -> bool:
        """A dict takes the variables that start with its name."""
        return any(
            variable.startswith(f"{PREFIX}{name.upper()}_")
            if get_origin(field.annotation) is dict
            else variable == PREFIX + name.upper()
            for name, field in cls.model_fields.items()
        )

    @field_validator("*", mode="wrap")
    @classmethod
    def _read(cls, text: Any, parse: Any, info: Any) -> Any:
        field = cls.model_fields[info.field_name]
        if get_origin(field.annotation) is tuple and isinstance(text, str):
            text = [part.strip() for part in text.split(",") if part.strip()]
        try:
            return parse(text)
        except ValidationError as error:
            if field.annotation is not int or field.is_required():
                raise
            variable, why = PREFIX + info.field_name.upper(), error.errors()[0]["msg"]
            log.warning("%s is %r: %s; keeping %d", variable, text, why, field.default)
            return field.default

    def secrets(self) -> list[str]:
        """The values that must reach no log or receipt."""
        return self._secret_fields

    @cached_property
    def _secret_fields(self) -> list[str]:
        hidden = (getattr(self, name) for name, field in type(self).model_fields.items() if not field.repr)
        return [value for value in hidden if isinstance(value, str)]


class Settings(BaseSettings):
    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=lambda: platformdirs.user_data_path("brakeline")
    )
    database_url: Secret = None
    database_timeout_seconds: Count = 10
    broker_url: Secret = None
    mode: Annotated[Literal["auto", "cluster"], _ANY_CASE] = "auto"
    machine: str = Field(default_factory=socket.gethostname)
    imports: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    worker_concurrency: Count = 4
    shutdown_seconds: Count = 300
    lease_seconds: Count = 20
    log_format: Annotated[Literal["text", "json"], _ANY_CASE] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"] | None, _ANY_CASE] = None
    flower_auth: Secret = None
    start_api: bool = True
    start_worker: bool = True
    api_token: Secret = None
    api_rate: Count = 100
    public_url: str | None = None
    flower_url: str | None = None
    alert_urls: Secret = None
    alert_seconds: Count = 15
    retention_days: Count = 90
    task_retention_hours: Count = 24
    max_generations: Whole = 0  # none

    # Caches key on one reading of the settings, which includes the plugins'.
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    @property
    def embedded(self) -> bool:
        return self.database_url is None

    @property
    def has_broker(self) -> bool:
        """Pipelines need one. Protected tasks use their app's."""
        return self.embedded or self.broker_url is not None

    @cached_property
    def loaded_plugins(self) -> Plugins:
        chosen = [name for name in self.plugins if name != "none"]
        return installed().only(chosen if self.plugins else list(installed()))


def _check_servers(found: Settings) -> None:
    database, broker = f"{PREFIX}DATABASE_URL", f"{PREFIX}BROKER_URL"
    if found.database_url is None and found.broker_url is None:
        if found.mode == "cluster":
            raise InvalidInput(f"{PREFIX}MODE is cluster, so set {database} and {broker}")
    elif found.database_url is None:
        raise InvalidInput(f"{broker} is set but {database} is not; set both for a cluster, or neither")
    elif not found.database_url.startswith(("postgresql://", "postgres://", "postgresql+psycopg2://")):
        raise InvalidInput(f"{database} must start with postgresql://")
    elif found.broker_url is not None:
        broker_url.parse(found.broker_url)


def _variables() -> dict[str, str]:
    """Those that are set. The environment wins over Django's, those over `.env`, and blank means unset."""
    path = Path(".env")
    text = webencodings.decode(path.read_bytes(), "utf-8")[0] if path.is_file() else ""
    lines = list(parse_stream(io.StringIO(text)))
    for line in lines:
        variable = re.search(rf"{PREFIX}\w*", line.original.string)
        if line.error and variable and not variable[0].startswith(_left_out):
            raise InvalidInput(f"cannot read the line of .env that sets {variable[0]}; check its quotes")
    from_file = {line.key: line.value for line in lines if line.key and not line.key.startswith(_left_out)}
    from_django = django_settings.variables(PREFIX)
    return {
        name: value.strip()
        for name, value in [*from_file.items(), *from_django.items(), *os.environ.items()]
        if name.startswith(PREFIX) and value and value.strip()
    }


def every_kind() -> list[type[BaseSettings]]:
    """Those of a plugin that is not loaded too, so that its secrets are still masked."""
    return [Settings, *installed().hooks("settings", "Settings")]


def _build(kind: type[BaseSettings]) -> BaseSettings:
    try:
        return kind()
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0]) if first["loc"] else ""
        is_shown = first["type"] != "missing" and name in kind.model_fields and kind.model_fields[name].repr
        given = f" is {first['input']!r}" if is_shown else ""
        raise InvalidInput(f"{PREFIX}{name.upper() or '…'}{given}: {first['msg']}") from None


def _load() -> dict[type, BaseSettings]:
    known = [
        name.upper() + "_NAME" * (get_origin(field.annotation) is dict)
        for kind in every_kind()
        for name, field in kind.model_fields.items()
    ]
    for variable in _variables():
        # Platforms add variables of their own under a service's name, so only a likely typo is named.
        is_read, name = any(kind.reads(variable) for kind in every_kind()), variable.removeprefix(PREFIX)
        if not is_read and (close := difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.8)):
            log.warning("%s is not a setting; did you mean %s%s?", variable, PREFIX, close[0])
    found: dict[type, Any] = {kind: _build(kind) for kind in every_kind()}
    _check_servers(found[Settings])
    return found


def leave_out_of_dotenv(start: str) -> None:
    """From now on, pass over the settings in `.env` whose names start so."""
    global _left_out, _loaded
    _left_out, _loaded = (*_left_out, PREFIX + start), None


def read_again() -> None:
    """Django's have been loaded or changed."""
    global _loaded
    _loaded = None


_loaded: tuple[object, dict[str, str], dict[type, BaseSettings]] | None = None
_pinned: dict[type, BaseSettings] | None = None
_left_out: tuple[str, ...] = ()


def _in_force() -> dict[type, BaseSettings]:
    """They follow the environment, so a test can point one process at a new home."""
    global _loaded
    if _pinned is not None:
        return _pinned
    if _loaded is None or _loaded[0] != raw_environment():
        ours = {name: value for name, value in os.environ.items() if name.startswith(PREFIX)}
        _loaded = dict(raw_environment()), ours, _loaded[2] if _loaded and _loaded[1] == ours else _load()
    return _loaded[2]


settings = Settings.current


def loaded_plugins() -> Plugins:
    return settings().loaded_plugins


def require_broker() -> None:
    if not settings().has_broker:
        raise InvalidInput(
            f"{PREFIX}DATABASE_URL is set but {PREFIX}BROKER_URL is not, and pipelines need both"
        )


def require_plugin(name: str) -> None:
    if name not in loaded_plugins():
        raise InvalidInput(f"this needs the plugin {name!r}, which BRAKELINE_PLUGINS leaves out")


def secrets() -> list[str]:
    return [secret for each in _in_force().values() for secret in each.secrets() if secret]


@contextmanager
def isolated(home: Path) -> Iterator[None]:
    """Use an embedded installation in `home`, with the other settings as they are."""
    global _pinned
    before, embedded = _pinned, {"home": home, "database_url": None, "broker_url": None, "mode": "auto"}
    _pinned = _in_force() | {Settings: settings().model_copy(update=embedded)}
    try:
        yield
    finally:
        _pinned = before


def pin() -> Settings:
    """Fix this process's settings, so that a phase that changes the environment cannot move its worker."""
    global _pinned
    _pinned = _in_force()
    return settings()
