"""Builds a network, lets its agents set the routes, checks them with ping, and removes it all."""

import argparse
import asyncio
import math
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from examples.routing import policy
from examples.routing.network import Network, built
from examples.routing.routers import Brain, Routers, running
from examples.routing.topology import Link, Topology, load
from swarm_offline import MARK, OfflineModel
from swarm_wire import InvalidInput, SwarmError

_NUDGES = 2
_START = "The network is up. Begin."
_LINK_EVENT = "One of your links has changed its state."
_REPORT = "Change nothing more. Give your final report with report_done: what you reach, and how."


def main() -> int:
    for name in ("SWARM_URL", "SWARM_KEY_FILE"):  # They would lead to the user's own swarm.
        os.environ.pop(name, None)
    try:
        arguments = _parser().parse_args()
        topology = load(arguments.file)
        cut = topology.link(arguments.cut) if arguments.cut else None
        if arguments.budget is not None and not arguments.price:
            raise InvalidInput("--budget cannot bind without --price")
        return 0 if asyncio.run(_run(arguments, topology, cut)) else 1
    except SwarmError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InvalidInput) else 1
    except BrokenPipeError:
        os._exit(1)  # The reader has left, and the network is removed.
    except asyncio.CancelledError:
        print("stopped; the network is removed", file=sys.stderr)
        return 1


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidInput(f"{message}; see --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("python -m examples.routing", description=__doc__)
    add = parser.add_argument
    add("file", type=Path, help="the topology; see ring.toml")
    add("--cut", metavar="A,B", help="then cut this link, and check again")
    add("--offline", action="store_true", help="use the scripted model even if there is a key")
    add("--model", type=_model, default="sonnet")
    add("--price", nargs=2, type=_amount, metavar=("IN", "OUT"), help="$ for a million tokens")
    add("--budget", type=_amount, metavar="USD", help="for each agent; needs --price")
    add("--minutes", type=_amount, default=10, help="when to give up; 10 by default")
    return parser


def _model(text: str) -> str:
    if len(words := text.split()) != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a model's name")
    return words[0]


def _amount(text: str) -> float:
    try:
        if 0 <= (amount := float(text)) < math.inf:
            return amount
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of 0 or more")


async def _run(arguments: argparse.Namespace, topology: Topology, cut: Link | None) -> bool:
    task = asyncio.current_task()
    assert task is not None
    for how in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(
            how, lambda: task.cancelling() or task.cancel()
        )
    with (
        built(topology) as network,
        tempfile.TemporaryDirectory(prefix="hive-routing-") as directory,
        _brain(arguments, Path(directory)) as brain,
    ):
        _say(f"{len(topology.nodes)} nodes and {len(topology.links)} links, with no routes.")
        async with running(topology, network, brain, Path(directory)) as routers:
            _say(f"To watch: swarm-controller --dir {directory} logs --follow")
            patience = asyncio.timeout(60 * arguments.minutes)
            watching = asyncio.create_task(_watch(routers, patience))
            try:
                async with patience:
                    return await _exercise(topology, network, routers, cut)
            except TimeoutError:
                _say("\nGiving up: the agents will not finish in the time that --minutes allows.")
                _show(topology, network.ping_all())
                return False
            finally:
                watching.cancel()


async def _watch(routers: Routers, patience: asyncio.Timeout) -> None:
    async for header in routers.parked():
        _say(f"{header.agent} is parked: {header.reason}")
        wait = (header.until - datetime.now(UTC)).total_seconds() if header.until else 0
        if (now := asyncio.get_running_loop().time()) + wait > (patience.when() or math.inf):
            patience.reschedule(now)
            return


@contextmanager
def _brain(arguments: argparse.Namespace, directory: Path) -> Iterator[Brain]:
    model, price = arguments.model, arguments.price
    prices = {"prices": {model: {"input": price[0], "output": price[1]}}} if price else {}
    has_key = any(os.environ.get(f"ANTHROPIC_{name}") for name in ("API_KEY", "AUTH_TOKEN"))
    if has_key and not arguments.offline:
        limit = "no budget" if arguments.budget is None else f"${arguments.budget:g} for each agent"
        _say(f"The model is {model}, on your key, with {limit}.")
        yield Brain(os.environ, model, {"idle_seconds": 60, **prices}, arguments.budget)
        return
    _say(f"No model is thinking: the offline model plays a distance-vector policy. {MARK}")
    with OfflineModel(policy.play) as offline:
        environment = offline.environment(directory / "home")
        # That is where an unpacked nats-server is kept.
        cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
        api = {"idle_seconds": 1, "history_bytes": 4_000_000, **prices}
        yield Brain(environment | {"XDG_CACHE_HOME": cache}, model, api, arguments.budget)


async def _exercise(
    topology: Topology, network: Network, routers: Routers, cut: Link | None
) -> bool:
    await routers.tell(topology.nodes, _START)
    good = await _check(topology, network, routers)
    if cut:
        _say(f"\nCutting the link between {cut[0]} and {cut[1]}.")
        topology = replace(topology, down=(cut,))
        network.cut(cut)
        await routers.follow_links(topology)
        _say(f"Now {_count(await asyncio.to_thread(network.ping_all))}.")
        await routers.tell(list(cut), _LINK_EVENT)
        good &= await _check(topology, network, routers)
    first = topology.nodes[0]
    if (last := topology.reachable_from(first)[-1]) != first:
        _say(f"\n{first} sends a greeting to {last}, which is as far away as any.")
        await routers.tell([first], f"Have this relayed: RELAY to={last} Greetings from {first}.")
        await routers.come_to_rest()
    _say("\nFinal reports:")
    for node, report in (await routers.tell(topology.nodes, _REPORT)).items():
        _say(f"{node}: {' '.join(report.split())}")
    if spent := sum(one.spend_today_usd for one in await routers.controller.status()):
        _say(f"\nIt cost ${spent:.2f}.")
    return good


async def _check(topology: Topology, network: Network, routers: Routers) -> bool:
    """Whether all that has a path is reached. Those that fall short are told, but not of what."""
    for nudges in range(_NUDGES + 1):
        await routers.come_to_rest()
        pings = await asyncio.to_thread(network.ping_all)
        short = {a for (a, b), ok in pings.items() if not ok and b in topology.reachable_from(a)}
        if not short or nudges == _NUDGES:
            break
        _say(f"All are done, but only {_count(pings)}. Telling {', '.join(sorted(short))}.")
        await routers.tell(sorted(short), "You do not reach every router yet. Find out why.")
    _show(topology, pings)
    if not short and not all(pings.values()):
        _say("The others have no path.")
    return not short


def _show(topology: Topology, pings: dict[Link, bool]) -> None:
    nodes, marks = topology.nodes, {True: "ok", False: "NO", None: "-"}
    rows = [["", *nodes], *([a, *(marks[pings.get((a, b))] for b in nodes)] for a in nodes)]
    width = max(len(cell) for row in rows for cell in row)
    _say("")
    for row in rows:
        _say("  ".join(cell.ljust(width) for cell in row).rstrip())
    _say(f"{_count(pings)}.")


def _count(pings: dict[Link, bool]) -> str:
    return f"{sum(pings.values())} of {len(pings)} pings are answered"


def _say(line: str) -> None:
    """A model's words must not steer the terminal."""
    print("".join(c if c.isprintable() or c == "\n" else "?" for c in line), flush=True)


if __name__ == "__main__":
    sys.exit(main())
