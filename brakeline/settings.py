"""The `BRAKELINE_…` settings, read here and nowhere else."""

from __future__ import annotations

import dataclasses
import difflib
import io
import logging
import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs
import webencodings
from dotenv.parser import parse_stream

from brakeline import broker_url
from brakeline.errors import InvalidInput

log = logging.getLogger(__name__)

PREFIX = "BRAKELINE_"
_CREDENTIAL = "CREDENTIAL_"
_SECRET_NAME = re.compile("AUTH|CREDENTIAL|KEY|PASS|SECRET|TOKEN", re.IGNORECASE)
_LARGEST = 2**31 - 1
_FLAGS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


@dataclass(frozen=True)
class Credential:
    """What a worker holds to reach a private repository."""

    token: str | None = field(repr=False)
    username: str | None
    ssh_key: Path | None


def _number(default: int, least: int = 1) -> int:
    return field(default=default, metadata={"least": least})


def _one_of(*names: str) -> str:
    return field(default=names[0], metadata={"names": names})


def _secret() -> str | None:
    return field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Settings:
    """One field a variable. The type of a field's default says how its text is read."""

    home: Path = field(default_factory=lambda: platformdirs.user_data_path("brakeline"))
    database_url: str | None = _secret()
    database_timeout_seconds: int = _number(10)
    broker_url: str | None = _secret()
    mode: str = _one_of("auto", "cluster")
    machine: str = field(default_factory=socket.gethostname)
    imports: tuple[str, ...] = ()
    worker_concurrency: int = _number(4)
    shutdown_seconds: int = _number(300)
    lease_seconds: int = _number(20)
    log_format: str = _one_of("text", "json")
    log_level: str | None = field(default=None, metadata={"names": ("debug", "info", "warning", "error")})
    flower_auth: str | None = _secret()
    start_api: bool = True
    start_worker: bool = True
    api_token: str | None = _secret()
    github_webhook_secret: str | None = _secret()
    github_url: str = "https://api.github.com"
    github_token: str | None = _secret()
    github_app_id: str | None = None
    github_app_key: str | None = _secret()
    github_mention: str = "brakeline"
    github_poll_seconds: int = _number(600, least=0)
    model_url: str | None = None
    model_api_key: str | None = _secret()
    models: tuple[str, ...] = ()
    model_token_budget: int = _number(400_000)
    model_batch_tokens: int = _number(8_000, least=200)
    model_reply_tokens: int = _number(4_000, least=50)
    model_timeout_seconds: int = _number(300)
    sweep_seconds: int = _number(180)
    sweep_cooldown_seconds: int = _number(1800, least=0)
    sweep_checks_per_round: int = _number(1)
    sweep_max_running: int = _number(2)
    verify_env: tuple[str, ...] = ()
    verify_sandbox_paths: tuple[str, ...] = ()
    scan_cache_mb: int = _number(1024)
    scan_nightly_max: int = _number(50)
    api_rate: int = _number(100)
    public_url: str | None = None
    flower_url: str | None = None
    alert_urls: str | None = _secret()
    alert_seconds: int = _number(15)
    alert_impact: int = _number(500)
    deadman_url: str | None = _secret()
    retention_days: int = _number(90)
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def embedded(self) -> bool:
        return self.database_url is None

    def credential(self, name: str) -> Credential:
        key = re.sub(r"[^A-Z0-9]", "_", name.upper())
        token, username, ssh_key = (self.credentials.get(key + end) for end in ("", "_USERNAME", "_SSH_KEY"))
        if token is None and ssh_key is None:
            variable = PREFIX + _CREDENTIAL + key
            held = sorted({re.sub(r"_(USERNAME|SSH_KEY)$", "", each).lower() for each in self.credentials})
            raise InvalidInput(
                f"this machine holds no credential named {name!r} (it holds: {', '.join(held) or 'none'}); "
                f"set {variable} to a token, or {variable}_SSH_KEY to a key file"
            )
        return Credential(token, username, Path(ssh_key).expanduser() if ssh_key else None)

    def secrets(self) -> list[str]:
        """The values that must reach no log or receipt."""
        values = [getattr(self, each.name) for each in _FIELDS.values() if not each.repr]
        values += [v for k, v in self.credentials.items() if not k.endswith(("_USERNAME", "_SSH_KEY"))]
        values += [os.environ.get(name) for name in self.verify_env if _SECRET_NAME.search(name)]
        return [value for value in values if value]


_FIELDS = {each.name.upper(): each for each in dataclasses.fields(Settings) if each.name != "credentials"}


def _read(variable: str, text: str, default: Any, rules: Mapping[str, Any]) -> Any:
    if isinstance(default, bool):
        if text.lower() not in _FLAGS:
            raise InvalidInput(f"{variable} is {text!r}; use one of: {', '.join(_FLAGS)}")
        return _FLAGS[text.lower()]
    if isinstance(default, int):
        if re.fullmatch(r"[0-9]{1,10}", text) and rules["least"] <= int(text) <= _LARGEST:
            return int(text)
        log.warning(
            "%s is %r, not a whole number from %d up; keeping %d", variable, text, rules["least"], default
        )
        return default
    if isinstance(default, tuple):
        return tuple(part.strip() for part in text.split(",") if part.strip())
    if isinstance(default, Path):
        return Path(text).expanduser().absolute()
    if "names" in rules:
        if text.lower() not in rules["names"]:
            raise InvalidInput(f"{variable} is {text!r}; use one of: {', '.join(rules['names'])}")
        return text.lower()
    return text


def _check_servers(found: Settings) -> None:
    database, broker = f"{PREFIX}DATABASE_URL", f"{PREFIX}BROKER_URL"
    if found.database_url is None and found.broker_url is None:
        if found.mode == "cluster":
            raise InvalidInput(f"{PREFIX}MODE is cluster, so set {database} and {broker}")
    elif found.database_url is None or found.broker_url is None:
        given, missing = (database, broker) if found.database_url else (broker, database)
        raise InvalidInput(f"{given} is set but {missing} is not; set both for a cluster, or neither")
    elif not found.database_url.startswith(("postgresql://", "postgres://", "postgresql+psycopg2://")):
        raise InvalidInput(f"{database} must start with postgresql://")
    else:
        broker_url.parse(found.broker_url)


def parse(variables: Mapping[str, str | None]) -> Settings:
    defaults = Settings()
    values: dict[str, Any] = {"credentials": {}}
    for variable, raw in variables.items():
        name, text = variable.removeprefix(PREFIX), (raw or "").strip()
        if name == variable or not text:
            continue
        if name.startswith(_CREDENTIAL):
            values["credentials"][name.removeprefix(_CREDENTIAL)] = text
        elif known := _FIELDS.get(name):
            values[known.name] = _read(variable, text, getattr(defaults, known.name), known.metadata)
        # Platforms add variables of their own under a service's name, so only a likely typo is named.
        elif close := difflib.get_close_matches(name, _FIELDS, n=1, cutoff=0.8):
            log.warning("%s is not a setting; did you mean %s%s?", variable, PREFIX, close[0])
    found = Settings(**values)
    _check_servers(found)
    return found


def _load() -> Settings:
    path = Path(".env")
    text = webencodings.decode(path.read_bytes(), "utf-8")[0] if path.is_file() else ""
    from_environment = {name: value for name, value in os.environ.items() if value.strip()}
    lines = list(parse_stream(io.StringIO(text)))  # literally: a `$` in a token is a `$`
    for line in lines:
        variable = re.search(rf"{PREFIX}\w*", line.original.string)
        if line.error and variable and not variable[0].startswith(_left_out):
            raise InvalidInput(f"cannot read the line of .env that sets {variable[0]}; check its quotes")
    from_file = {line.key: line.value for line in lines if line.key and not line.key.startswith(_left_out)}
    return parse(from_file | from_environment)


def leave_out_of_dotenv(start: str) -> None:
    """From now on, pass over the settings in `.env` whose names start so."""
    global _left_out, _loaded
    _left_out, _loaded = (*_left_out, PREFIX + start), None


_loaded: tuple[object, dict[str, str], Settings] | None = None
_pinned: Settings | None = None
_left_out: tuple[str, ...] = ()


def settings() -> Settings:
    """The settings in force. They follow the environment, so a test can point one process at a new home."""
    global _loaded
    if _pinned is not None:
        return _pinned
    environment = os.environ._data  # type: ignore[attr-defined]  # a hundred times cheaper to compare
    if _loaded is None or _loaded[0] != environment:
        ours = {name: value for name, value in os.environ.items() if name.startswith(PREFIX)}
        _loaded = dict(environment), ours, _loaded[2] if _loaded and _loaded[1] == ours else _load()
    return _loaded[2]


@contextmanager
def isolated(home: Path) -> Iterator[None]:
    """Use an embedded installation in `home`, with the other settings as they are."""
    global _pinned
    before = _pinned
    _pinned = dataclasses.replace(settings(), home=home, database_url=None, broker_url=None, mode="auto")
    try:
        yield
    finally:
        _pinned = before


def pin() -> Settings:
    """Fix this process's settings, so that a phase that changes the environment cannot move its worker."""
    global _pinned
    _pinned = settings()
    return _pinned
