"""Scripts for the offline model."""

import json
import re
import threading

from swarm_offline import ToolCall
from tests.rig import until


def send(to, message, call_id=None, **more):
    identity = {"id": call_id} if call_id else {}
    return ToolCall("mcp__swarm__send_message", {"to": to, "message": message, **more}, **identity)


def peer(action, **more):
    return ToolCall("mcp__swarm__peer", {"action": action, **more})


def read(path):
    return ToolCall("Read", {"file_path": str(path)})


def speaker(request):
    return re.search(r"You are (\S+), a long-lived agent", request.system)[1]


def is_side(request):
    return "<agent_question" in request.prompt


class Gate:
    """A step that keeps the model thinking until the test opens it, and then gives `reply`."""

    def __init__(self, reply="done"):
        self._reply = reply
        self._reached, self._open = threading.Event(), threading.Event()

    def __call__(self, request):
        self._reached.set()
        assert self._open.wait(120)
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


def cast(side=None, **scripts):
    """A script for each agent, and one for all side conversations."""
    return lambda request: (side if is_side(request) else scripts[speaker(request)])(request)
