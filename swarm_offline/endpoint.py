"""The HTTP server, and the environment that points a harness at it and nowhere else."""

import json
import logging
import os
import threading
from collections import deque
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from swarm_offline.api import Api, as_json
from swarm_offline.chat_api import ChatCompletions
from swarm_offline.gemini_api import Gemini
from swarm_offline.messages_api import Messages
from swarm_offline.responses_api import Responses
from swarm_offline.script import ApiError, Reply, Request, Response, Script, echo

_log = logging.getLogger(__name__)

_MAX_REQUEST_BYTES = 32 * 2**20
_KEPT_REQUESTS = 1000
_APIS = (Messages(), Responses(), ChatCompletions(), Gemini())
_NO_KEY = "offline-model-needs-no-key"


class OfflineModel:
    """Answers with `script` on a loopback port, for as long as its `with` block lasts."""

    def __init__(self, script: Script = echo, *, port: int = 0) -> None:
        self.script = script
        self._requests: deque[Request] = deque(maxlen=_KEPT_REQUESTS)
        self._server = ThreadingHTTPServer(("127.0.0.1", port), partial(_Handler, self._answer))

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    @property
    def requests(self) -> list[Request]:
        """The last 1,000 requests, oldest first."""
        return list(self._requests)

    def environment(self, home: Path) -> dict[str, str]:
        """A whole environment, to use in place of your own, that holds no real key or login."""
        home.mkdir(parents=True, exist_ok=True)
        return {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": _NO_KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": _NO_KEY,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_API_KEY": _NO_KEY,
        }

    def _answer(self, request: Request) -> Reply:
        self._requests.append(request)
        try:
            return self.script(request)
        except Exception as error:
            _log.exception("the offline model's script failed")
            # A 400 is not retried, so the mistake shows at once.
            return ApiError(400, f"The script raised {error!r}.", "invalid_request_error")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, answer: Script, *args: Any) -> None:
        self._answer = answer
        with suppress(ConnectionError):  # A caller that was killed mid-request is no fault.
            super().__init__(*args)

    def do_POST(self) -> None:
        api = next((one for one in _APIS if one.path.fullmatch(self.path.partition("?")[0])), None)
        request = self._read(api)
        if isinstance(request, ApiError):
            self.close_connection = True
            return self._fail(api or _APIS[0], request)
        assert api is not None
        reply = self._answer(request)
        if isinstance(reply, ApiError):
            return self._fail(api, reply)
        response = reply if isinstance(reply, Response) else Response(reply)
        if api.streams(request, self.path):
            return self._send(200, "text/event-stream", api.stream(request, response))
        return self._send(200, "application/json", as_json(api.whole(request, response)))

    def log_message(self, format: str, *args: Any) -> None:
        _log.debug(format, *args)

    def _read(self, api: Api | None) -> Request | ApiError:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > _MAX_REQUEST_BYTES:
            return ApiError(413, "Give a Content-Length of 32 MiB or less.", "request_too_large")
        raw = self.rfile.read(int(length))
        if api is None:
            return ApiError(404, "Only the calls of a model are served.", "not_found_error")
        with suppress(ValueError):
            body = json.loads(raw)
            if isinstance(body, dict) and isinstance(body.get(api.history), api.history_types):
                headers = {name.lower(): one for name, one in self.headers.items()}
                return Request(body, headers, api.name, api.translated(body, self.path))
        problem = f"The body must be JSON with `{api.history}`."
        return ApiError(400, problem, "invalid_request_error")

    def _fail(self, api: Api, error: ApiError) -> None:
        self._send(error.status, "application/json", as_json(api.error(error)), **error.headers)

    def _send(self, status: int, content_type: str, body: bytes, /, **headers: str) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
