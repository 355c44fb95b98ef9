import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Hook(ThreadingHTTPServer):
    """A receiver on loopback. `status` may be a function of the body, and None hangs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/s3cr3t-path"
        self.status, self.reply_headers = 200, {}
        self.requests, self.taken = [], []
        self.over = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        status = hook.status(body) if callable(hook.status) else hook.status
        hook.requests.append((dict(self.headers), body))
        if status is None:
            hook.over.wait()
            return
        if status == 200:
            hook.taken.append(json.loads(body))
        self.send_response(status)
        for name, value in (hook.reply_headers | {"content-length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def new_hook():
    hooks = []

    def start():
        hooks.append(Hook())
        threading.Thread(target=hooks[-1].serve_forever, args=(0.01,), daemon=True).start()
        return hooks[-1]

    yield start
    for hook in hooks:
        hook.over.set()
        hook.shutdown()
        hook.server_close()


@pytest.fixture
def hook(new_hook):
    return new_hook()
