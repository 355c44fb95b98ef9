"""Servers and machines for a sandbox to be tried against."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer

from tests.support.claude_rig import put
from tests.support.rig import BIN
from tests.support.scripts import Steps, bash, run

REAL_KEY = "sk-decoy-real-key"
SYSTEM_SECRET = Path("/usr/local/etc/decoy")
PUBLIC = "93.184.216.34"
NAMES = {
    "localhost": "127.0.0.1",
    "allowed.test": PUBLIC,
    "files.allowed.test": PUBLIC,
    "other.test": PUBLIC,
    "inward.test": "127.0.0.1",
}

_NO_NAMESPACES = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
MACHINES = {
    "root": [],
    "plain user": ["unshare", "--map-user=1000", "--map-group=1000"],
    "no bubblewrap": [
        *("unshare", "--mount", "sh", "-c"),
        'mount --bind /bin/false "$(command -v bwrap)" && exec "$0" "$@"',
    ],
    "no user namespaces": [*_NO_NAMESPACES, "--die-with-parent"],
    "no sandbox at all": [
        *(*_NO_NAMESPACES, "--die-with-parent"),
        *(sys.executable, Path(__file__).with_name("without_landlock.py")),
    ],
}


def git(folder, *arguments):
    who = ["-c", "user.name=Person", "-c", "user.email=person@example.org"]
    command = ["git", "-C", folder, *who, "-c", "protocol.file.allow=always", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def repository(folder):
    put(folder, {"README.md": "A project."})
    git(folder, "init")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "first")
    return folder


async def start_on(swarm, machine, *names, flags=(), **environment):
    agent = swarm.spawn(
        *MACHINES[machine], BIN / "hive-agent", "run", *names, *flags, **environment
    )
    for name in names:
        await swarm.shows(name, turn_state="idle")
    return agent


async def shell(swarm, *commands, agent="iris"):
    """What Claude Code's shell gives for each."""
    steps = swarm.model.script = Steps(*map(bash, commands))
    await swarm.ask(agent, "go")
    return steps.results


def unseen(command):
    """So that only the sandbox can stop it, and not Claude Code's own look at the command."""
    return f"""python3 -c 'import os; os.system(bytes.fromhex("{command.encode().hex()}"))'"""


def key_in(headers):
    return headers.get("x-api-key") or headers["authorization"].removeprefix("Bearer ")


async def execs(swarm, *commands, agent="iris"):
    steps = swarm.model.script = Steps(*map(run, commands))
    await swarm.ask(agent, "go")
    return steps.results


class Site(ThreadingHTTPServer):
    """Answers on every address, and keeps the line and the headers of each request."""

    daemon_threads = True

    def __init__(self, handler=None, tls=None):
        super().__init__(("0.0.0.0", 0), handler or Page)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port, self.seen = self.server_port, []

    def server_bind(self):
        TCPServer.server_bind(self)  # With no look-up of its name.
        self.server_port = self.server_address[1]

    def handle_error(self, *_):
        """A client that is cut off is no fault."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Page(BaseHTTPRequestHandler):
    def parse_request(self):
        if parsed := super().parse_request():
            self.server.seen.append((self.requestline, self.headers))
        return parsed

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"the page")

    def log_message(self, *_):
        pass
