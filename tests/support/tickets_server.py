"""An MCP server: `tickets_server.py [PORT]`. It does not start while its folder has a file `down`.

It is written by hand, since the `mcp` package takes a second to import and refuses a bad schema.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ANY = {"inputSchema": {"type": "object"}}
DESTRUCTIVE = {"annotations": {"destructiveHint": True}}
TOOLS = [
    *({"name": name, **ANY} for name in ("list", "export", "audit", "hang")),
    *({"name": name, **ANY, **DESTRUCTIVE} for name in ("delete.project", "close")),
]
if os.environ.get("BAD_SCHEMA"):
    TOOLS.append({"name": "bad", "inputSchema": {"type": "object", "properties": {"a b": {}}}})


def reply(message):
    method, params = message["method"], message.get("params", {})
    if "id" not in message or params.get("name") == "hang":
        return ""
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "tickets", "version": "1"}}
        body = {"result": {"protocolVersion": params["protocolVersion"], **about}}
    elif method == "tools/list":
        body = {"result": {"tools": TOOLS}}
    elif method == "tools/call":
        body = {"result": {"content": [{"type": "text", "text": f"ran {params['name']}"}]}}
    else:
        body = {"error": {"code": -32601, "message": "no such method"}}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}) + "\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200 if text else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(text.encode())


if sys.argv[1:]:
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
if Path("down").exists():
    sys.exit("the database is away")
Path("server.pid").write_text(f"{os.getpid()}\n")
for line in sys.stdin:
    print(reply(json.loads(line)), end="", flush=True)
