"""Trades the token for a cookie."""

import base64
import hashlib
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from brakeline.settings import settings
from brakeline.web import credentials, gate
from brakeline.web.pages import rendering

router = APIRouter()

# Inline, since a stranger is served no file.
_STYLE = (rendering.STATIC / "base.css").read_text("utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def form(request: Request, back: str, problem: str = "") -> Response:
    page = rendering.page(request, "login.html", back=back, problem=problem, style=_STYLE)
    page.status_code = 401
    page.headers.update({"content-security-policy": _POLICY, "www-authenticate": "Bearer"})
    return page


def instead_of(request: Request) -> Response:
    """The form, for a request that had no login. It leads back to the page that was open."""
    if request.method == "GET":
        return form(request, rendering.here(request))
    back = "/" + request.headers.get("referer", "").partition("://")[2].partition("/")[2]
    ended = "Your login had ended, so that action was not carried out. Log in, and ask for it again."
    return form(request, back, "" if request.scope["path"] == "/logout" else ended)


@router.get(gate.LOGIN)
async def already_in() -> Response:
    return rendering.go("/")


@router.post(gate.LOGIN)
async def log_in(
    request: Request, token: Annotated[str, Form()] = "", back: Annotated[str, Form()] = "/"
) -> Response:
    if settings().api_token is None:
        return rendering.go(back)
    if not request.state.check_token(token.strip().encode(errors="replace")):
        return form(request, back, "That is not the token.")
    response = rendering.go(back)
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    # Lax, so that the link in an alert opens logged in. The gate refuses whatever else another site sends.
    response.set_cookie(
        credentials.cookie_name(request),
        credentials.new_login(),
        credentials.LOGIN_SECONDS,
        secure=secure,
        httponly=True,
        samesite="lax",
    )
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    credentials.end_login(request.cookies.get(credentials.cookie_name(request), ""))
    response = rendering.go("/")
    response.delete_cookie(credentials.cookie_name(request))
    return response
