"""The way from the gateway to the world, with any corporate proxy and CA."""

import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import anyio
import httpx2

TIMEOUT = httpx2.Timeout(None, connect=15).as_dict()
"""Whoever calls decides how long to wait for a response."""

_CA_FILES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "NIX_SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")


class Network(httpx2.AsyncBaseTransport):
    def __init__(self, variables: Mapping[str, str], *, with_client_certificate: bool) -> None:
        self._variables = variables
        self._with_client_certificate = with_client_certificate
        self._transports: dict[tuple[str, str | None], httpx2.AsyncHTTPTransport] = {}

    def proxy_for(self, scheme: str, host: str) -> str | None:
        names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
        proxy = next(filter(None, map(self._get, names)), None)
        exempt = {"no": self._get("no_proxy") or self._get("NO_PROXY")}
        if (
            not proxy
            or host in ("localhost", "127.0.0.1")
            or proxy_bypass_environment(host, exempt)
        ):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self.send(request, self.proxy_for(request.url.scheme, request.url.host))

    async def send(self, request: httpx2.Request, proxy: str | None) -> httpx2.Response:
        key = request.url.scheme, proxy
        if key not in self._transports:
            # Loading the CAs takes 30 ms, and a local server needs none.
            verify = (
                self._tls
                if request.url.scheme == "https"
                else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            )
            secure = proxy is not None and proxy.startswith("https:")
            through = proxy and httpx2.Proxy(proxy, ssl_context=self._tls if secure else None)
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=16)
            self._transports[key] = httpx2.AsyncHTTPTransport(verify, proxy=through, limits=limits)
        request.extensions.setdefault("timeout", TIMEOUT)
        return await self._transports[key].handle_async_request(request)

    async def aclose(self) -> None:
        """A client that borrows it does not close it."""

    async def close(self) -> None:
        with anyio.move_on_after(1, shield=True):
            for transport in self._transports.values():
                await transport.aclose()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = httpx2.create_ssl_context()
        for file in dict.fromkeys(filter(None, map(self._get, _CA_FILES))):
            with suppress(OSError):  # The handshake will fail, if it needed that one.
                context.load_verify_locations(file)
        if self._with_client_certificate and (certificate := self._get("CLAUDE_CODE_CLIENT_CERT")):
            key, passphrase = (
                self._get(f"CLAUDE_CODE_CLIENT_{one}") for one in ("KEY", "KEY_PASSPHRASE")
            )
            context.load_cert_chain(certificate, key or None, passphrase)
        return context

    def _get(self, name: str) -> str:
        return self._variables.get(name, "").strip()
