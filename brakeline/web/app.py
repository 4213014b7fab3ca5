"""Puts the routes together behind the gate, and turns each error into its answer."""

from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from brakeline.errors import BrakelineError, InvalidInput, LedgerUnavailable, NotFound
from brakeline.redaction import redact
from brakeline.settings import settings
from brakeline.web import machines, rest
from brakeline.web.answers import Json
from brakeline.web.gate import Gate
from brakeline.web.pages import board, jobs, login, overview, rendering, repos, reviews

# The first that matches decides. What is left is git failing to reach a registered repository.
_STATUSES = ((NotFound, 404), (InvalidInput, 422), (LedgerUnavailable, 503), (BrakelineError, 502))


def _refusal(request: Request, error: HTTPException) -> Response:
    """A page for a browser, and JSON for a program."""
    detail = redact(str(error.detail))
    if request.scope["path"].startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
        return Json({"detail": detail}, error.status_code, error.headers)
    if error.status_code == 401:
        page = login.form(request, rendering.here(request) if request.method == "GET" else "/")
    else:
        page = rendering.page(
            request, "problem.html", live=error.status_code == 503, error=error, detail=detail
        )
    page.status_code = error.status_code
    page.headers.update(error.headers or {})
    return page


def _cause(error: RequestValidationError) -> str:
    """Not FastAPI's own text, which quotes the input and so could quote a secret."""
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return f"the body is not valid JSON: {first['ctx']['error']}, at character {first['loc'][-1]}"
    if isinstance(first.get("input"), bytes):
        return "send the body as JSON, with the header `Content-Type: application/json`"
    return "; ".join(
        f"{'.'.join(map(str, each['loc'][1:] or each['loc'])):.100}: {each['msg']}"
        for each in error.errors()[:10]
    )


def _api_methods(path: str) -> str:
    """Starlette would name only those of the first route that has this path."""
    routes = (each for each in rest.router.routes if isinstance(each, Route) and each.path_regex.match(path))
    return ", ".join(sorted(method for route in routes for method in route.methods or ()))


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = HTTPException(422, _cause(error))
    elif not isinstance(error, HTTPException):
        error = HTTPException(next(code for kind, code in _STATUSES if isinstance(error, kind)), str(error))
    elif error.status_code == 405 and (methods := _api_methods(request.scope["path"])):
        error = HTTPException(405, f"this route takes {methods}", {"allow": methods})
    return _refusal(request, error)


def build() -> Gate:
    app = FastAPI(
        title="Brakeline",
        version=version("brakeline"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # both viewers load their scripts from other hosts
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError, BrakelineError), _handle),
    )
    # Only for the OpenAPI document: it is the gate that checks the token.
    bearer = [Depends(HTTPBearer(auto_error=False))] if settings().api_token else []
    app.include_router(rest.router, dependencies=bearer)
    app.include_router(machines.router)
    for pages in (overview, jobs, reviews, board, repos, login):
        app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    rendering.compile_templates()
    return Gate(app, _refusal)
