"""The model's script. It records each call, since the product cannot be its own witness."""

import itertools
import json
import re
import time

from swarm_offline import ApiError, ToolCall

# Dollars for a call. Any other model has no price.
PRICES = {"blue": 1, "green": 1, "dear": 5}
GOOD = ("blue", "green")
"""The first is what the agents begin with."""
MISSING = "missing"
RELAYS = {"iris": "juno"}
_THINKS_SECONDS = 0.02


def agent_table(name):
    prices = {model: {"input": usd * 10_000, "output": 0} for model, usd in PRICES.items()}
    api = {"history_bytes": 2**24}
    return {"harness": "api", "prompt": f"You are <{name}>.", "prices": prices, "api": api}


class Model:
    def __init__(self, history):
        self._history = history
        self._numbers = itertools.count()
        self.errors = {}
        """What the next call of an agent gets."""

    def __call__(self, request):
        agent, number = re.search(r"You are <(.+?)>", request.system)[1], next(self._numbers)
        self._note_receipts(agent, request)
        if error := self.errors.pop(agent, None):
            return error
        if request.model == MISSING:
            return ApiError(404, f"model: {MISSING}", "not_found_error")
        told, conversation = _tags(request.latest), request.conversation
        self._history.add(
            "call",
            agent=agent,
            number=number,
            model=request.model,
            usd=PRICES.get(request.model, 0),
            told=told,
            knows=_tags(conversation),
            recalls=[int(one) for one in re.findall(r"~(\d+)~", conversation)[-2:]],
        )
        time.sleep(_THINKS_SECONDS)
        if agent in RELAYS and told and not request.tool_results:
            mail = {"to": RELAYS[agent], "message": f"#{agent}-{number}#", "mode": "queue"}
            return [f"~{number}~", ToolCall("send_message", mail, f"toolu_{number}")]
        return f"~{number}~"

    def _note_receipts(self, agent, request):
        for block in request.body["messages"][-1]["content"]:
            if block["type"] == "tool_result" and not block.get("is_error"):
                tag = block["tool_use_id"].replace("toolu_", f"{agent}-")
                receipt = json.loads(block["content"])
                self._history.add("accepted", to=RELAYS[agent], tag=tag, id=receipt["message_id"])


def _tags(text):
    return re.findall(r"#(\w+-\d+)#", text)
