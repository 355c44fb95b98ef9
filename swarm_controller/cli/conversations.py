"""An agent's conversation: reading it, joining it, and starting it afresh."""

import os
from contextlib import aclosing
from typing import Annotated

import msgspec
import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import Agent, Agents, Follow, Since, parse_since
from swarm_controller.cli.tables import local_time
from swarm_controller.cli.telling import Teller
from swarm_controller.views.answers import KeptAnswer
from swarm_host.lifetime import until_signalled
from swarm_host.terminal import keep_pace, note, say_json, say_text, until_printed
from swarm_wire.errors import InvalidInput
from swarm_wire.names import parse_name


@command(stays=True)
async def transcript(
    common: Common,
    agent: Agent,
    follow: Follow = False,
    since: Since = "30d",
    whole: Annotated[
        bool | None,
        typer.Option(
            "--whole/--fold",
            help="Whether to fold long tool calls and results; by default, on a terminal.",
        ),
    ] = None,
) -> None:
    """Read an agent's conversation, and its subagents'."""
    age, name = parse_since(since), parse_name(agent)
    teller = Teller(name, fold=os.isatty(1) if whole is None else not whole)

    async def show() -> None:
        try:
            async with (
                common.connect() as controller,
                aclosing(controller.conversation(name, since=age, follow=follow)) as events,
            ):
                async for event in events:
                    if common.as_json:
                        say_json({"agent": name, "text": "", **msgspec.to_builtins(event)})
                    elif told := teller.tell(event):
                        say_text(told)
                    await keep_pace()
        finally:
            await until_printed()

    await until_signalled(show)


@command()
async def answers(
    common: Common,
    agent: Agent,
    last: Annotated[int, typer.Option(metavar="N", help="How many.")] = 10,
) -> None:
    """Show an agent's latest answers, whole, the oldest first."""
    async with common.connect() as controller:
        found = await controller.answers(agent, last)
    if common.as_json:
        say_json(found)
    else:
        say_text("\n\n".join(map(_answer, found)) or "no answers")


@command(stays=True)
async def chat(common: Common, agent: Agent) -> None:
    """Talk to an agent, watch it work and answer its questions. Ctrl-C leaves it running."""
    from swarm_controller.cli.chatting import Chat

    _need_a_terminal("chat", "in a script, use `send --wait` and `transcript --follow`")
    async with common.connect() as controller:
        (name,) = await controller.agents(parse_name(agent))
        await until_signalled(Chat(controller, name).run)


@command(stays=True)
async def attach(common: Common, agent: Agent) -> None:
    """Work in the real Claude Code, on an agent's conversation and its hive. Its mail waits."""
    from swarm_controller.cli.own_terminal import OwnTerminal

    _need_a_terminal("attach", "run it in one, or with `ssh -t`")
    terminal = OwnTerminal(name := parse_name(agent))
    async with common.connect() as controller:
        with terminal.lent():
            await until_signalled(lambda: controller.attach(name, terminal))


@command()
async def reset(common: Common, agents: Agents) -> None:
    """Start a fresh conversation. Mail, spend and the transcript stay."""
    async with common.connect() as controller:
        names = [change.agent for change in await controller.reset(agents)]
        for status in await controller.status(names):
            name = status.header.agent
            common.show({"agent": name, "reset": True}, f"{name}: its next turn starts afresh")
            if status.header.in_turn:
                note(f"warning: the running turn of {name} goes on; `interrupt {name}` ends it")


def _need_a_terminal(name: str, mend: str) -> None:
    if not (os.isatty(0) and os.isatty(1)):
        raise InvalidInput(f"`{name}` needs a terminal", mend)


def _answer(answer: KeptAnswer) -> str:
    facts = [
        answer.interrupted and "interrupted",
        answer.success is False and "it reports failure",
        answer.truncated and "cut here; `transcript` has more",
    ]
    heading = local_time(answer.at) + "".join(f" ({fact})" for fact in facts if fact)
    return "\n    ".join([heading, *answer.text.splitlines()])
