"""A script for the offline model: distance vector, with split horizon.

It keeps nothing between calls and cannot see the topology. Like a model, it has only the request:
its own links in the system prompt, its neighbours' mail, the last observation, and its own calls.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from swarm_offline import MARK, Reply, Request, ToolCall

_TOO_FAR = 16
"""Where counting to infinity stops."""
_MOST_ADDRESSES = 24
_QUERY = "That announcement is implausibly large, so I installed none of it. What did you mean?"

_SELF = re.compile(r"You run the Linux router (\S+)\. Its loopback address is ([\d.]+)\.")
_LINK = re.compile(r"^- (\w+): you are \S+, and (\S+) is ([\d.]+)$", re.MULTILINE)
_MAIL = re.compile(r'<agent_message from="(\S+)">\n(.*?)\n\n\[use `send_message', re.DOTALL)
_ENTRY = re.compile(r"(\d+\.\d+\.\d+\.\d+)/32 ([a-z0-9-]+) (\d+)")
_RELAY = re.compile(r"RELAY to=(\S+).*")


@dataclass(frozen=True, order=True)
class _Route:
    distance: int
    name: str
    neighbour: str


class _View:
    """What the conversation shows."""

    def __init__(self, request: Request) -> None:
        blocks = [block for message in request.body["messages"] for block in message["content"]]
        texts = [block["text"] for block in blocks if block["type"] == "text"]
        observation = [text for text in texts if text.startswith("<swarm_observation>")][-1]
        down = re.findall(r"^(\w+)@\w+ +(?:LOWERLAYER)?DOWN", observation, re.MULTILINE)
        ((self.name, self.loopback),) = _SELF.findall(request.system)
        links = _LINK.findall(request.system)
        self.gateways = {name: address for link, name, address in links if link not in down}
        self.installed = dict(re.findall(r"^([\d.]+) via ([\d.]+)", observation, re.MULTILINE))
        self.received = [mail for text in texts for mail in _MAIL.findall(text)]
        self.orders = [text for text in texts if not text.startswith(("<", MARK))]
        self.sent = list(_sent(blocks))


def play(request: Request) -> Reply:
    view = _View(request)
    routes = _best_routes(view)
    calls = [
        *_install(view, routes),
        *_announce(view, routes),
        *_relay(view, routes),
        *_query(view),
    ]
    if calls and any(_failed(block) for block in request.body["messages"][-1]["content"]):
        return ToolCall("idle", {"reason": "A call failed, so I will try again in a while."})
    if calls:
        return calls
    ways = (f"{route.name} via {route.neighbour}" for _, route in sorted(routes.items()))
    lines = [f"{MARK} I reach {', '.join(ways) or 'nobody'}."]
    lines += [f"I got: {body}" for _, body in view.received if _addressee(body) == view.name]
    report = {"reason": "Nothing is left to do.", "message": " ".join(lines), "success": True}
    return ToolCall("report_done", report)


def _best_routes(view: _View) -> dict[str, _Route]:
    latest = {sender: _entries(body) for sender, body in view.received if _is_sound(body)}
    routes: dict[str, _Route] = {}
    for neighbour in view.gateways:
        for address, name, distance in latest.get(neighbour, []):
            route = _Route(int(distance) + 1, name, neighbour)
            if address != view.loopback and route.distance < _TOO_FAR:
                routes[address] = min(route, routes.get(address, route))
    return routes


def _install(view: _View, routes: dict[str, _Route]) -> Iterator[ToolCall]:
    wanted = {address: view.gateways[route.neighbour] for address, route in routes.items()}
    commands = [f"ip route delete {lost}/32" for lost in view.installed if lost not in wanted]
    commands += [
        f"ip route replace {address}/32 via {gateway}"
        for address, gateway in wanted.items()
        if view.installed.get(address) != gateway
    ]
    if commands:
        yield ToolCall("exec", {"reason": "My routes changed.", "command": " && ".join(commands)})


def _announce(view: _View, routes: dict[str, _Route]) -> Iterator[ToolCall]:
    """Each announcement is whole, so an address that it leaves out is withdrawn."""
    last = {to: body for to, body in view.sent if body.startswith("ROUTES\n")}
    for neighbour in view.gateways:
        lines = ["ROUTES", f"{view.loopback}/32 {view.name} 0"]
        for address, route in sorted(routes.items()):
            if route.neighbour != neighbour:
                lines.append(f"{address}/32 {route.name} {route.distance}")
        if last.get(neighbour) != "\n".join(lines):
            yield _send(neighbour, "\n".join(lines), "What I can reach has changed.")


def _relay(view: _View, routes: dict[str, _Route]) -> Iterator[ToolCall]:
    ordered = [match[0] for order in view.orders if (match := _RELAY.search(order))]
    passed_on = {body for _, body in view.sent}
    next_hops = {route.name: route.neighbour for route in routes.values()}
    for body in dict.fromkeys([*ordered, *(body for _, body in view.received)]):
        if body not in passed_on and (neighbour := next_hops.get(_addressee(body))):
            yield _send(neighbour, body, "It is for another router.")


def _query(view: _View) -> Iterator[ToolCall]:
    doubtful = {
        s for s, body in view.received if body.startswith("ROUTES\n") and not _is_sound(body)
    }
    for sender in sorted(doubtful):
        if sender in view.gateways and (sender, _QUERY) not in view.sent:
            yield _send(sender, _QUERY, "No router has that many addresses.")


def _entries(body: str) -> list[tuple[str, str, str]]:
    return _ENTRY.findall(body)


def _is_sound(body: str) -> bool:
    heading, *lines = body.split("\n")
    single_addresses = all(map(_ENTRY.fullmatch, lines))
    return heading == "ROUTES" and single_addresses and len(lines) <= _MOST_ADDRESSES


def _addressee(body: str) -> str:
    match = _RELAY.match(body)
    return match[1] if match else ""


def _send(to: str, message: str, reason: str) -> ToolCall:
    return ToolCall("send_message", {"reason": reason, "to": to, "message": message})


def _failed(block: dict[str, Any]) -> bool:
    return block["type"] == "tool_result" and bool(block.get("is_error"))


def _sent(blocks: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    failed = {block["tool_use_id"] for block in blocks if _failed(block)}
    for block in blocks:
        if block.get("name") == "send_message" and block["id"] not in failed:
            yield block["input"]["to"], block["input"]["message"]
