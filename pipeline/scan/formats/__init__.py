"""A scan's result in each output format. Every one is drawn from the stored JSON alone."""

import importlib
from typing import Any

from pydantic_core import to_json

from brakeline.errors import InvalidInput

FORMATS = ("text", "json", "html", "markdown", "sarif", "codequality")


def render(report: dict[str, Any], format: str) -> str:
    if format not in FORMATS:
        raise InvalidInput(f"unknown format {format!r}; the formats are {', '.join(FORMATS)}")
    if format == "json":
        return to_json(report, ensure_ascii=True).decode() + "\n"
    rendered: str = importlib.import_module(f"{__name__}.{format}").render(report)
    return rendered
