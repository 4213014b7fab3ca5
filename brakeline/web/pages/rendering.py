"""Fills the templates, in which every value is escaped, and carries a note across a redirect."""

import re
import secrets
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode

import jinja2
from fastapi import Request, Response
from starlette.responses import RedirectResponse

from brakeline.api import actions, browsing
from brakeline.escaping import printable
from brakeline.ledger import alerts
from brakeline.settings import loaded_plugins, settings
from brakeline.web.responses import Text

STATIC = Path(__file__).parents[1] / "static"

_NOTE = "brakeline_note"
_NOTE_CHARACTERS = 300  # so that it fits a cookie in any script
_FLOWER_PORT = 5555
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
# Colours and cursor moves, titles and links, and choices of character set.
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])")
_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"))


def _visible(value: Any) -> Any:
    if type(value) is not str or value.isprintable():
        return value
    return printable(_TERMINAL_CODES.sub("", value), keep="\t\n\f\r")


def span(seconds: float) -> str:
    size, unit = next(((size, unit) for size, unit in _UNITS if seconds >= 2 * size), _UNITS[-1])
    return f"{seconds // size:.0f} {unit}"


def _took(seconds: float) -> str:
    return (
        f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s" if seconds < 120 else span(seconds)
    )


def _moment(given: datetime | str) -> datetime:
    return datetime.fromisoformat(given) if isinstance(given, str) else given


def _relative(given: datetime | str) -> str:
    seconds = (datetime.now(UTC) - _moment(given)).total_seconds()
    return "now" if abs(seconds) < 1 else f"{span(seconds)} ago" if seconds > 0 else f"in {span(-seconds)}"


def _link(path: str, **query: Any) -> str:
    given = {name: 1 if value is True else value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


_templates = jinja2.Environment(
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "span": span,
    "took": _took,
    "relative": _relative,
    "exact": lambda given: f"{_moment(given):%Y-%m-%d %H:%M:%S} UTC",
    "number": "{:,}".format,
    "counted": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
    "pipeline_page": lambda name: "/pipelines/" + quote(name, safe=""),
    "words": lambda name: name.replace("_", " "),
    "job_page": alerts.job_page,
    "phrase": lambda code: HTTPStatus(code).phrase,
}
_templates.globals |= {
    "link": _link,
    "attempts_allowed": browsing.attempts_allowed,
    "is_retrying": browsing.is_retrying,
    "offers": actions.offers,
    "nonce": partial(secrets.token_hex, 12),
}


def load_templates() -> None:
    plugins = loaded_plugins()
    folders = [STATIC.parent, *(each.folder for each in plugins.values())]
    _templates.loader = jinja2.FileSystemLoader([each / "templates" for each in folders])
    _templates.filters |= plugins.merged("pages", "FILTERS")
    _templates.globals |= plugins.merged("pages", "GLOBALS")
    _templates.globals |= {
        "plugins": list(plugins),
        "navigation": sorted(plugins.merged("pages", "NAVIGATION").items()),
    }
    for name in _templates.list_templates():
        _templates.get_template(name)


def here(request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return str(request.scope["path"]) + f"?{query}" * bool(query)


def _flower(request: Request) -> str:
    host = re.sub(r":\d+$", "", request.headers.get("host", "localhost"))
    return settings().flower_url or f"http://{host}:{_FLOWER_PORT}"


def page(request: Request, template: str, live: bool = True, **values: Any) -> Response:
    """A `live` page fetches itself again every few seconds."""
    noted = request.cookies.get(_NOTE) if "x-live" not in request.headers else None
    tone, _, note = unquote(noted or "").partition(":")
    shared = {"here": here(request), "flower": _flower(request), "can_log_out": bool(settings().api_token)}
    shared |= {"live": live and request.method == "GET", "note": note, "note_is_bad": tone == "bad"}
    response = Text(_templates.get_template(template).render(shared | values), media_type="text/html")
    if noted:
        response.delete_cookie(_NOTE)
    return response


def go(path: str, note: str = "", bad: bool = False) -> Response:
    """After a form. `path` may come from the form, so it is followed only within this server."""
    response = RedirectResponse(path if _OWN_PATH.fullmatch(path) else "/", 303)
    if note:
        text = quote(f"{'bad' if bad else 'ok'}:{note[:_NOTE_CHARACTERS]}", safe="", errors="replace")
        response.set_cookie(_NOTE, text, max_age=30, httponly=True)
    return response
