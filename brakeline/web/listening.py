"""Where the server may listen. `up` asks this before it starts anything, so it imports little."""

import ipaddress
import socket
from contextlib import suppress

from brakeline.errors import InvalidInput
from brakeline.settings import settings


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def url_of(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def listen(host: str, port: int) -> socket.socket:
    if settings().api_token is None and not is_loopback(host):
        raise InvalidInput(
            f"listening on {host!r} needs BRAKELINE_API_TOKEN; without one, only loopback is allowed"
        )
    for name, url in (("PUBLIC_URL", settings().public_url), ("FLOWER_URL", settings().flower_url)):
        if url is not None and not url.startswith(("http://", "https://")):
            raise InvalidInput(f"BRAKELINE_{name} must start with http:// or https://")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InvalidInput(f"web cannot listen on port {port} of {host}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms
    return listener
