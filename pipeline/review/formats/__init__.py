"""A review's result in each output format. Every one is drawn from the stored JSON alone."""

import json
from typing import Any

from brakeline.errors import InvalidInput
from brakeline.pipeline.review.formats import markdown, sarif, text

FORMATS = {
    "text": text.render,
    "json": lambda report: json.dumps(report) + "\n",
    "markdown": markdown.render,
    "sarif": sarif.render,
}


def render(report: dict[str, Any], format: str) -> str:
    if format not in FORMATS:
        raise InvalidInput(f"unknown format {format!r}; the formats are {', '.join(FORMATS)}")
    return FORMATS[format](report)
