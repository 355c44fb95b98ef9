"""Sending mail, and the guards on it."""

from typing import Annotated, Any

import anyio
import msgspec
import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import Agents, SomeAgents, Timeout, text_or_stdin
from swarm_controller.cli.tables import table
from swarm_controller.controller import Controller
from swarm_controller.headway import for_each
from swarm_controller.mail import NoAnswer
from swarm_host.terminal import note, say_text
from swarm_wire.agent_control import LIMITS
from swarm_wire.agent_mail import Mode, Receipt
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.fan_out import AT_ONCE, fan_out
from swarm_wire.errors import InvalidInput, MailRefused, SwarmError

_STARTING_SECONDS = 3
_STUCK = (TurnState.OFFLINE, TurnState.PARKED, TurnState.PAUSED, TurnState.WAITING)


@command()
async def send(
    common: Common,
    agents: Agents,
    text: Annotated[str, typer.Argument(help="The message; - reads it from standard input.")],
    mode: Annotated[
        str, typer.Option(help=", ".join(Mode), autocompletion=lambda: list(map(str, Mode)))
    ] = Mode.STEER.value,
    key: Annotated[
        str | None, typer.Option("--id", metavar="KEY", help="A repeated key delivers once.")
    ] = None,
    guest: Annotated[bool, typer.Option("--guest", help="It is an outsider's text.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Print the answer to it.")] = False,
    timeout: Timeout = None,
) -> None:
    """Send mail, as the operator."""
    if (mode := mode.strip().lower()) not in tuple(Mode):
        raise InvalidInput(f"{mode!r} is not a mode; use {', '.join(Mode)}")
    wait = wait or timeout is not None
    body = text_or_stdin(text)
    async with common.connect() as controller:
        names = await controller.agents(agents)

        async def send_one(agent: str) -> bool:
            result: dict[str, Any] = {"agent": agent}
            try:
                receipt = await controller.send(agent, body, mode=mode, key=key, guest=guest)
                result |= msgspec.structs.asdict(receipt)
                if wait:
                    result |= await _answer(controller, agent, receipt, timeout)
            except InvalidInput:
                raise
            except SwarmError as error:
                note(f"error: {agent}: {error}")
                code = {"code": error.code} if isinstance(error, MailRefused) else {}
                common.show(result | {"error": str(error)} | code)
                return False
            if wait and not common.as_json:
                prefix = f"{agent}: " if len(names) > 1 else ""
                say_text(prefix + result["answer"].replace("\n", f"\n{prefix}"))
            else:
                verb = "already has" if receipt.duplicate else "has"
                common.show(
                    result, f"{agent} {verb} {receipt.message_id} ({receipt.recipient_state})"
                )
            return True

        doing, at_once = ("waiting for answers", len(names)) if wait else ("sending", AT_ONCE)
        if not all(await for_each(doing, send_one, names, at_once)):
            raise typer.Exit(1)


def _limit(help_text: str) -> Any:
    return typer.Option(metavar="N", help=help_text)


@command()
async def set_limits(
    common: Common,
    agents: SomeAgents = None,
    max_body_bytes: Annotated[int | None, _limit("For the whole swarm.")] = None,
    max_hops: Annotated[int | None, _limit("For the whole swarm.")] = None,
    max_pending: Annotated[int | None, _limit("Mail in the agent's inbox.")] = None,
    max_inflight_per_pair: Annotated[int | None, _limit("Of that, from one agent.")] = None,
    question_seconds: Annotated[
        int | None, _limit("How long a question waits for you; with 0 the answer is no at once.")
    ] = None,
    mail: Annotated[
        bool | None, typer.Option("--mail/--no-mail", help="Whether it may reach other agents.")
    ] = None,
) -> None:
    """Change the guards on mail, or with no option show them. 0 turns one off.

    With no AGENTS it changes every agent, and those that are added later.
    """
    given: dict[str, Any] = {
        "mail": mail,
        "max_body_bytes": max_body_bytes,
        "max_hops": max_hops,
        "max_pending": max_pending,
        "max_inflight_per_pair": max_inflight_per_pair,
        "question_seconds": question_seconds,
    }
    async with common.connect() as controller:
        if any(value is not None for value in given.values()):
            for change in await controller.set_limits(agents, **given):
                if change.draining:
                    note(f"{change.agent} holds more than its cap, and will until that is handled")
        names = await controller.agents(agents)
        limits = dict(zip(names, await fan_out(controller.limits, names), strict=True))
        if agents is None:
            limits["@new"] = await controller.limits()
    values = {name: {f: getattr(one, f) for f in LIMITS} for name, one in limits.items()}
    rows = [(name, *map(_limit_text, one.values())) for name, one in values.items()]
    common.show(
        [{"agent": name, **one} for name, one in values.items()],
        *table(("AGENT", *map(str.upper, LIMITS)), rows),
    )


def _limit_text(value: int) -> str:
    return "on" if value is True else str(value or "off")


async def _answer(
    controller: Controller, agent: str, receipt: Receipt, timeout: float | None
) -> dict[str, object]:
    started, told = anyio.current_time(), set[str]()

    def on_wait(header: Header) -> None:
        stuck = header.turn_state in _STUCK
        late = anyio.current_time() - started > _STARTING_SECONDS
        if stuck and late and header.turn_state not in told:
            told.add(header.turn_state)
            note(f"waiting: {agent} is {header.turn_state} ({header.reason}); the mail is kept")

    if receipt.mode is Mode.NOTE:
        note(f"waiting: a note starts no turn, so this lasts until {agent} gets other mail")
    answer = await controller.wait_for_answer(agent, receipt, timeout=timeout, on_wait=on_wait)
    if answer.interrupted:
        raise NoAnswer("its turn was interrupted, and the message counts as handled")
    if answer.truncated:
        note(f"warning: the answer of {agent} was cut at {len(answer.text)} characters")
    if answer.success is False:
        note(f"warning: {agent} reports failure")
    return {"answer": answer.text} | ({} if answer.success is None else {"success": answer.success})
