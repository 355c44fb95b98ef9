"""The real Claude Code, made to act as older releases do: `older_claude.py QUIRKS BINARY ...`.

It never knows `get_usage`. With the quirk `restarts`, its cost starts again on a resume, and with
`succeeds`, a limit is a result that is no error.
"""

import json
import subprocess
import sys

quirks, *command = sys.argv[1:]
claude = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
own_tokens = 0
for line in claude.stdout:
    message = json.loads(line) if line.startswith("{") else {}
    response = message.get("response", {})
    if "session" in (response.get("response") or {}):
        message["response"] = {"subtype": "error", "request_id": response["request_id"]}
    if message.get("type") == "result" and "restarts" in quirks:
        own_tokens += message["usage"]["output_tokens"]
        for usage in message["modelUsage"].values():
            usage["costUSD"] = message["total_cost_usd"] = own_tokens / 100_000
    if "succeeds" in quirks and message.get("type") == "assistant":
        message.pop("error", None)
        for block in message["message"]["content"]:
            block["text"] = block["text"].rpartition("[scripted] ")[2]
    if "succeeds" in quirks and message.get("type") == "result":
        text = message["result"].rpartition("[scripted] ")[2]
        message |= {"is_error": False, "api_error_status": None, "result": text}
    print(json.dumps(message) if message else line, flush=True)
sys.exit(claude.wait())
