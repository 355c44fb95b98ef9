"""Who may ask. Every request passes here first, and whatever is not let through is refused."""

import hmac
import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from swarm_controller.dashboard.site import Site, TokenRole

_READING = ("GET", "HEAD")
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

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._turn_away(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _turn_away(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", "").lower(), request.scope["path"]
        if not self._is_ours(host, request.scope["server"][0]):
            return _refusal(403, "this Host is not the dashboard's; name it as [dashboard] url")
        own_origins = (None, f"{request.scope['scheme']}://{host}", self._site.url)
        if request.headers.get("origin") not in own_origins:
            return _refusal(403, "requests from other sites are refused")
        # A browser sends a cookie to every port of a host, so two swarms need two names.
        cookie = f"hive_swarm_{urlsplit(f'//{host}').port or 0}"
        if request.method in _READING and path == "/" and "token" in request.query_params:
            from_browser = "text/html" in request.headers.get("accept", "")
            return self._log_in(cookie, request.query_params["token"].strip(), from_browser)
        if request.method in _READING and (path in ("/", "/healthz") or path[:8] == "/static/"):
            return None
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        token = bearer.strip() if scheme.lower() == "bearer" else request.cookies.get(cookie, "")
        if (role := self._role_of(token)) is None:
            return _refusal(401, _NEEDS_TOKEN)
        if role is not TokenRole.OPERATOR and request.method not in _READING:
            return _refusal(403, "this token can only read")
        request.state.role = role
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

    def _role_of(self, token: str) -> TokenRole | None:
        given = token.encode(errors="replace")
        tokens = self._site.tokens.items()
        return next(
            (role for role, own in tokens if hmac.compare_digest(given, own.encode())), None
        )

    def _log_in(self, cookie: str, token: str, from_browser: bool) -> Response:
        """The redirect takes the token out of the address bar."""
        if self._role_of(token) is None:
            if from_browser:  # The page shows its form again.
                return RedirectResponse("/?refused", 303)
            return _refusal(401, _NEEDS_TOKEN)
        response = RedirectResponse("/", 303)
        secure = self._site.url.startswith("https:")
        response.set_cookie(
            cookie, token, _COOKIE_SECONDS, httponly=True, samesite="strict", secure=secure
        )
        return response


def _refusal(status: int, error: str) -> Response:
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    # Closing spares us a body that we would only throw away.
    return JSONResponse({"error": error}, status, {"Connection": "close", **challenge})
