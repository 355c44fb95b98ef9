"""Scripts for the offline model."""

import json
import re
import threading

from hive_agent.turn.diagnosis import PROBE
from swarm_offline import Response, ToolCall
from tests.support.programs import until


def send(to, message, call_id=None, **more):
    identity = {"id": call_id} if call_id else {}
    return ToolCall("mcp__swarm__send_message", {"to": to, "message": message, **more}, **identity)


def peer(action, **more):
    return ToolCall("mcp__swarm__peer", {"action": action, **more})


def read(path):
    return ToolCall("Read", {"file_path": str(path)})


def ask_peer(name):
    return peer("ask", peer=name, question="why?")


def bash(command):
    return ToolCall("Bash", {"command": command})


def write(path):
    return ToolCall("Write", {"file_path": str(path), "content": "written"})


def tool(name, **arguments):
    return ToolCall(f"mcp__swarm__{name}", arguments)


def call(name, /, **arguments):
    """For the `api` harness."""
    return ToolCall(name, {"reason": f"to try {name}", **arguments})


def run(command):
    return call("exec", command=command)


def report(message="all done", success=True):
    return call("report_done", message=message, success=success)


def spawn(task, **more):
    return tool("spawn_subagent", task=task, **more)


def costing(usd, content="done", **more):
    """At the price of `sonnet`."""
    return Response(content, input_tokens=0, output_tokens=round(usd * 100_000), **more)


def speaker(request):
    return re.search(r"You are (\S+), a (long-lived |sub)agent", request.system)[1]


def is_side(request):
    return "<agent_question" in request.prompt


def is_probe(request):
    return PROBE in request.latest


class Gate:
    """A step that keeps the model thinking until the test opens it, and then gives `reply`."""

    def __init__(self, reply="done"):
        self._reply = reply
        self._reached, self._open = threading.Event(), threading.Event()

    def __call__(self, request):
        self._reached.set()
        self._open.wait(120)  # Some are never opened.
        return self._reply

    async def reached(self):
        await until(self._reached.is_set)

    def open(self):
        self._open.set()


class Steps:
    """Gives one reply to each request, and then "done". Keeps the requests and tool results."""

    def __init__(self, *steps):
        self._steps = list(steps)
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        step = self._steps.pop(0) if self._steps else "done"
        return step(request) if callable(step) else step

    @property
    def results(self):
        return [result for request in self.requests for result in request.tool_results]

    @property
    def json_results(self):
        return [json.JSONDecoder().raw_decode(result)[0] for result in self.results]


def cast(side=None, others=None, **scripts):
    """A script for each agent, one for all side conversations, and one for anybody else.

    `iris_1` is the subagent `iris/1`.
    """

    def script(request):
        own = scripts.get(speaker(request).replace("/", "_"), others)
        return (side if is_side(request) else own)(request)

    return script
