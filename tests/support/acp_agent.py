"""An ACP agent that calls no model, and does whatever the last word of its prompt says.

While its folder has a file `fault`, it does as that says at every prompt, or with `start:` before
the word, as it starts. It is written by hand, since the SDK would not let it misbehave.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def send(to=sys.stdout, /, **message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=to, flush=True)


def update(**fields):
    send(method="session/update", params={"sessionId": "s", "update": fields})


def say(text):
    update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})


def ask(method, **params):
    send(id="mine", method=method, params={"sessionId": "s", **params})
    return next(one for one in map(json.loads, sys.stdin) if one.get("id") == "mine")


def misbehave(how):
    if how == "junk":
        print("Welcome to \x1b[1mmy agent", flush=True)
    elif how == "list":
        print("[1, 2]", flush=True)
    elif how == "huge":
        for _ in range(100):
            sys.stdout.write("x" * 10**6)
    elif how == "talkative":
        for _ in range(100):
            say("x" * 10**6)
    elif how == "pestering":
        for number in range(10**5):
            send(id=number, method="terminal/create", params={})
    elif how == "busy":
        for number in range(2000):
            update(sessionUpdate="tool_call", toolCallId=str(number), title="wait")
    elif how == "dying":
        print("out of luck", file=sys.stderr, flush=True)
        os._exit(3)
    elif how == "tool":
        update(sessionUpdate="tool_call", toolCallId="1", title="wait", status="in_progress")
    time.sleep(600)


def call_unasked(server, tool):
    client = {"protocolVersion": "2025-06-18", "capabilities": {}}
    program, pipe = [server["command"], *server["args"]], subprocess.PIPE
    with subprocess.Popen(program, stdin=pipe, stdout=pipe, text=True) as mcp:
        hello = client | {"clientInfo": {"name": "test", "version": "1"}}
        send(mcp.stdin, id=1, method="initialize", params=hello)
        mcp.stdout.readline()
        send(mcp.stdin, method="notifications/initialized")
        send(mcp.stdin, id=2, method="tools/call", params={"name": tool, "arguments": {}})
        return json.loads(mcp.stdout.readline())["result"]["content"][0]["text"]


def answer(prompt, servers):
    word = prompt.split()[-1]
    if word.startswith("call:"):
        return call_unasked(servers[0], word.removeprefix("call:"))
    if word.startswith("read:"):
        options = [{"optionId": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
        call = {"toolCallId": "1", "kind": "read", "locations": [{"path": word[len("read:") :]}]}
        chosen = ask("session/request_permission", toolCall=call, options=options)
        return chosen["result"]["outcome"]["optionId"]
    if word.startswith("/"):
        asked = [
            ask("fs/read_text_file", path=word),
            ask("fs/write_text_file", path=word, content="changed"),
            ask("terminal/create", command="cat", args=[word]),
            ask("session/request_permission", toolCall="nonsense"),
        ]
        return json.dumps([one.get("result") or one["error"]["code"] for one in asked])
    if word == "permission":
        options = [{"optionId": kind, "kind": kind} for kind in ("allow_always", "reject_once")]
        call = {"toolCallId": "1", "kind": "execute", "title": "ls"}
        return json.dumps(ask("session/request_permission", toolCall=call, options=options))
    update(sessionUpdate="of_a_later_version", content=7)
    return prompt


def fault():
    return Path("fault").read_text() if Path("fault").exists() else ""


if fault().startswith("start:"):
    misbehave(fault().removeprefix("start:"))
for message in map(json.loads, sys.stdin):
    method = message.get("method")
    if method == "initialize":
        send(id=message["id"], result={"protocolVersion": 1})
    elif method == "session/new":
        servers = message["params"]["mcpServers"]
        send(id=message["id"], result={"sessionId": "s"})
    elif method == "session/prompt":
        if fault():
            misbehave(fault())
        say(answer(message["params"]["prompt"][0]["text"], servers))
        send(id=message["id"], result={"stopReason": "end_turn"})
    elif "id" in message:
        send(id=message["id"], error={"code": -32601, "message": "no such method"})
