"""Reads `BRAKELINE_BROKER_URL`, so that every process connects in the same way."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

from brakeline.errors import InvalidInput

_VARIABLE = "BRAKELINE_BROKER_URL"
_ONE = re.compile(r"((rediss?|sentinel)://([^/?#;]*@)?(\[[^]]+\]|[^/?#@:,;]*)(:\d{1,5})?(/\d*)?)(?:\?(.*))?")
_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_TLS = (*_FILES, "ssl_ca_data", "ssl_cert_reqs", "ssl_check_hostname", "ssl_ciphers", "ssl_password")
_SENTINEL = ("master_name", "sentinel_username", "sentinel_password")
_KOMBU = ("credential_provider", "connect_timeout", "heartbeat")


@dataclass(frozen=True)
class BrokerUrl:
    for_kombu: str  # without the options below
    tls: dict[str, Any]  # redis-py's arguments; empty for no TLS
    master_name: str | None
    sentinel_login: dict[str, str]


def _choice(options: dict[str, str], name: str, *choices: str) -> str:
    chosen = options.get(name, choices[0]).lower().removeprefix("cert_")
    if chosen not in choices:
        raise InvalidInput(f"{name} in {_VARIABLE} must be one of: {', '.join(choices)}")
    return chosen


def _tls(options: dict[str, str]) -> dict[str, Any]:
    for name in _FILES:
        if name in options and not Path(options[name]).exists():
            raise InvalidInput(f"{name} in {_VARIABLE} names {options[name]}, which does not exist")
    verify = _choice(options, "ssl_cert_reqs", "required", "optional", "none")
    check_name = _choice(options, "ssl_check_hostname", "true", "false") == "true" and verify != "none"
    return options | {"ssl_cert_reqs": verify, "ssl_check_hostname": check_name}


def parse(url: str) -> BrokerUrl:
    if not url.startswith(("redis://", "rediss://", "sentinel://")):
        raise InvalidInput(f"{_VARIABLE} must start with redis://, rediss:// or sentinel://")
    has_sentinels = url.startswith("sentinel://")
    servers: list[str] = []
    options: dict[str, str] = {}
    for each in re.split(r";(?=sentinel://)", url) if has_sentinels else [url]:
        if not (found := _ONE.fullmatch(each)):
            raise InvalidInput(
                f"{_VARIABLE} must read redis://:PASSWORD@HOST:PORT/NUMBER, or sentinel://…;sentinel://… "
                "with each in that form; percent-encode a / ? ; or # in a password"
            )
        servers.append(found[1])
        options |= dict(parse_qsl(found[7] or "", keep_blank_values=True))
    known = (*_TLS, *(_SENTINEL if has_sentinels else ()), *_KOMBU)
    if not all(map(str.isidentifier, options)):  # not quoted: it may be the rest of a password
        raise InvalidInput(f"{_VARIABLE} has an option that is no name; percent-encode a ? in a password")
    if unknown := [name for name in options if name not in known]:
        raise InvalidInput(
            f"{_VARIABLE} has the unknown option {unknown[0]!r}; the known ones are: {', '.join(known)}"
        )
    if has_sentinels and not options.get("master_name"):
        raise InvalidInput(f"a sentinel:// {_VARIABLE} must end with ?master_name=NAME")
    tls, sentinel, kombu = (
        {name: value for name, value in options.items() if name in group and value}
        for group in (_TLS, _SENTINEL, _KOMBU)
    )
    return BrokerUrl(
        ";".join(f"{server}?{urlencode(kombu)}" if kombu else server for server in servers),
        _tls(tls) if tls or url.startswith("rediss://") else {},
        sentinel.pop("master_name", None),
        {name.removeprefix("sentinel_"): value for name, value in sentinel.items()},
    )
