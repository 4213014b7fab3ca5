"""Puts the routes together behind the gate, and turns each error into its answer."""

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from brakeline import distribution
from brakeline.errors import BrakelineError, InvalidInput, LedgerUnavailable, NotFound
from brakeline.redaction import redact
from brakeline.settings import loaded_plugins, settings
from brakeline.web import monitoring, rest
from brakeline.web.gate import Gate
from brakeline.web.pages import failures, jobs, login, overview, pipelines, rendering, schedules
from brakeline.web.responses import Json

# The first that matches decides. What is left is a failure further on, such as git's to reach a repository.
_STATUSES = ((NotFound, 404), (InvalidInput, 422), (LedgerUnavailable, 503), (BrakelineError, 502))


def _refusal(request: Request, error: HTTPException) -> Response:
    """A page for a browser, and JSON for a program."""
    detail = redact(str(error.detail))
    if request.scope["path"].startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
        return Json({"detail": detail}, error.status_code, error.headers)
    if error.status_code == 401:
        page = login.instead_of(request)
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


def _api_routers() -> list[APIRouter]:
    return [rest.router, *loaded_plugins().hooks("routes", "router")]


def _api_methods(path: str) -> str:
    """Starlette would name only those of the first route that has this path."""
    every = (each for router in _api_routers() for each in router.routes if path.startswith("/api/"))
    routes = (
        each for each in every if isinstance(each, Route) and each.path_regex.match(path[len("/api") :])
    )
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
        version=distribution.installed().version,
        openapi_url="/api/openapi.json",
        docs_url=None,  # both viewers load their scripts from other hosts
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError, BrakelineError), _handle),
    )
    # Only for the OpenAPI document: it is the gate that checks the token.
    bearer = [Depends(HTTPBearer(auto_error=False))] if settings().api_token else []
    for router in _api_routers():
        app.include_router(router, prefix="/api", dependencies=bearer, responses=rest.PROBLEMS)
    app.include_router(monitoring.router)
    for router in (
        overview.router,
        jobs.router,
        pipelines.router,
        failures.router,
        schedules.router,
        login.router,
        *loaded_plugins().hooks("pages", "router"),
    ):
        app.include_router(router, include_in_schema=False)
    webhooks = loaded_plugins().merged("routes", "WEBHOOKS")
    for path, (receive, _limit) in webhooks.items():
        app.post(path, include_in_schema=False)(receive)
    app.mount("/static", StaticFiles(directory=rendering.STATIC))
    rendering.load_templates()
    return Gate(app, _refusal, {path: limit for path, (_receive, limit) in webhooks.items()})
