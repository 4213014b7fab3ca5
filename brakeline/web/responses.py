"""Responses that can carry any stored text, and path parts that can hold any id."""

import json
from typing import Any
from urllib.parse import quote, unquote

from starlette.convertors import Convertor, register_url_convertor
from starlette.responses import JSONResponse, Response


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()  # ASCII, so a lone surrogate survives


class Text(Response):
    media_type = "text/plain"

    def render(self, content: Any) -> bytes:
        return str(content).encode(errors="backslashreplace")


class _Encoded(Convertor[str]):
    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("text", _Encoded())
