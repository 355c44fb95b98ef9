"""Who may ask. Every request passes here first, and whatever is not let through is refused."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from swarm_controller.dashboard.callers import Caller, Callers
from swarm_controller.dashboard.site import Site
from swarm_controller.members import tokens
from swarm_controller.store import audit

_READING = ("GET", "HEAD")
_FOR_ANY_TOKEN = ("/api/session", "/openapi.json")
_WITHOUT_TEXTS = re.compile(
    r"/metrics|/api/(agents(/[^/]+(/history)?)?|spend|budgets|rollouts|stream"
    r"|projects|board|tasks(/[^/]+)?)"
)
# Not `approve`: whoever asks for work must not be the person whom a project waits for.
_FOR_TASKS = re.compile(
    r"GET /api/(projects|board|tasks(/[^/]+(/diff)?)?)"
    r"|POST /api/tasks(/import|/wait|/[^/]+/(retry|cancel))?"
)
_NEEDS_TOKEN = "a token of this swarm is needed; `swarm-controller info` gives one"
_COOKIE_SECONDS = 400 * 24 * 3600
_HEADERS = {
    # With Trusted Types and no policy, the browser refuses to parse any string as HTML.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Gate:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site
        self._callers = Callers(site)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._turn_away(request := Request(scope)) or self._app
        caller: Caller | None = getattr(request.state, "caller", None)
        with audit.acting_as(f"token {caller.token.name}" if caller else "nobody"):
            await app(scope, receive, send_with_headers)

    def _turn_away(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", "").lower(), request.scope["path"]
        if not self._is_ours(host, request.scope["server"][0]):
            return _refusal(403, "this Host is not the dashboard's; name it as [dashboard] url")
        own_origins = (None, f"{request.scope['scheme']}://{host}", self._site.url)
        if request.headers.get("origin") not in own_origins:
            return _refusal(403, "requests from other sites are refused")
        # A browser sends a cookie to every port of a host, so two swarms need two names.
        cookies = _cookie_names(f"hive_swarm_{urlsplit(f'//{host}').port or 0}")
        if request.method in _READING and path == "/" and "token" in request.query_params:
            from_browser = "text/html" in request.headers.get("accept", "")
            return self._log_in(cookies, request.query_params["token"], from_browser)
        if request.method in _READING and (path in ("/", "/healthz") or path[:8] == "/static/"):
            return None
        if (request.method, path) == ("POST", "/api/logout"):
            return _log_out(cookies)
        if (caller := self._caller_of(request, cookies)) is None:
            return _refusal(401, _NEEDS_TOKEN)
        if why := _why_not(caller.token.scope, request.method, path):
            return _refusal(403, why)
        request.state.caller = caller
        return None

    def _is_ours(self, host: str, local_address: str) -> bool:
        """Any port will do, since a tunnel may change it. A stranger's name that resolves to us
        would make their page ours in the browser's eyes."""
        with suppress(ValueError):
            parts = urlsplit(f"//{host}")
            if parts.netloc != host or "@" in host or parts.port == 0:
                return False
            name = parts.hostname or ""
            named = name in ("localhost", local_address, urlsplit(self._site.url).hostname)
            return named or ipaddress.ip_address(name).is_loopback
        return False

    def _caller_of(self, request: Request, cookies: dict[str, str]) -> Caller | None:
        """Tabs share cookies, so one that was opened with a lesser token says `as` what."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._callers.with_secret(bearer.strip())
        wanted = request.query_params.get("as")
        given = (
            request.cookies.get(one, "")
            for scope, one in cookies.items()
            if wanted in (None, scope)
        )
        return next(filter(None, map(self._callers.with_secret, given)), None)

    def _log_in(self, cookies: dict[str, str], typed: str, from_browser: bool) -> Response:
        """The redirect takes the token out of the address bar."""
        secret = typed.rpartition("token=")[2].partition("#")[0].strip()  # Or the whole link.
        caller = self._callers.with_secret(secret)
        if caller is None or (scope := caller.token.scope) not in cookies:
            if from_browser:  # The page shows its form again.
                return RedirectResponse("/?refused", 303)
            return _refusal(401, _NEEDS_TOKEN)
        response = RedirectResponse("/" if scope is tokens.Scope.OPERATOR else f"/?as={scope}", 303)
        secure = self._site.url.startswith("https:")
        response.set_cookie(
            cookies[scope], secret, _COOKIE_SECONDS, httponly=True, samesite="strict", secure=secure
        )
        return response


def _cookie_names(stem: str) -> dict[str, str]:
    """By scope, the strongest first."""
    lesser = (tokens.Scope.READ, tokens.Scope.VIEW)
    return {tokens.Scope.OPERATOR: stem, **{scope: f"{stem}_{scope}" for scope in lesser}}


def _log_out(cookies: dict[str, str]) -> Response:
    response = JSONResponse({"logged_out": True})
    for name in cookies.values():
        response.delete_cookie(name)
    return response


def _why_not(scope: tokens.Scope, method: str, path: str) -> str | None:
    """A route that is not named here is closed to `view`, `send` and `tasks`."""
    if scope is tokens.Scope.OPERATOR or (method in _READING and path in _FOR_ANY_TOKEN):
        return None
    if scope is tokens.Scope.SEND:
        return None if (method, path) == ("POST", "/api/send") else "this token can only send"
    if scope is tokens.Scope.TASKS:
        is_allowed = _FOR_TASKS.fullmatch(f"{method} {path}")
        return None if is_allowed else "this token can only add, follow, retry and cancel tasks"
    if method not in _READING:
        return "this token can only read"
    if scope is tokens.Scope.VIEW and not _WITHOUT_TEXTS.fullmatch(path):
        return "this token sees no texts; one from `add-token --scope read` does"
    return None


def _refusal(status: int, error: str) -> Response:
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    # Closing spares us a body that we would only throw away.
    return JSONResponse({"error": error}, status, {"Connection": "close", **challenge})
