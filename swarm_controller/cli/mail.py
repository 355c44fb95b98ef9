"""Sending mail."""

from pathlib import Path
from typing import Annotated, Any

import anyio
import msgspec
import typer

from swarm_controller.actions.mail import NoAnswer
from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import Agents, Timeout, text_in, text_or_stdin
from swarm_controller.controller import Controller
from swarm_controller.store.counting import for_each
from swarm_host.terminal import note, say_text
from swarm_wire.agent_mail import Mode, Receipt
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.fan_out import AT_ONCE
from swarm_wire.errors import InvalidInput, MailRefused, SwarmError

_STARTING_SECONDS = 3
_STUCK = (
    TurnState.OFFLINE,
    TurnState.PARKED,
    TurnState.PAUSED,
    TurnState.WAITING,
    TurnState.ATTACHED,
    TurnState.QUEUED,
)


@command()
async def send(
    common: Common,
    agents: Agents,
    text: Annotated[str, typer.Argument(help="The message; - reads it from standard input.")],
    mode: Annotated[
        str | None,
        typer.Option(
            help="steer, queue or note. By default it steers, and with --wait gets its own turn.",
            autocompletion=lambda: list(map(str, Mode)),
        ),
    ] = None,
    file: Annotated[
        Path | None, typer.Option(help="Add this file's text; - is standard input.")
    ] = None,
    key: Annotated[
        str | None, typer.Option("--id", metavar="KEY", help="A repeated key delivers once.")
    ] = None,
    guest: Annotated[bool, typer.Option("--guest", help="It is an outsider's text.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Print the answer to it.")] = False,
    timeout: Timeout = None,
) -> None:
    """Send mail, as the operator."""
    if mode is not None and (mode := mode.strip().lower()) not in tuple(Mode):
        raise InvalidInput(f"{mode!r} is not a mode", f"use {', '.join(Mode)}")
    wait = wait or timeout is not None
    body = text_or_stdin(text) + (f"\n\n{_text_of(file)}" if file else "")
    how = {"alone": wait and mode is None, "may_be_long": text == "-" or file is not None}
    async with common.connect() as controller:
        names = await controller.agents(agents)

        async def send_one(agent: str) -> bool:
            result: dict[str, Any] = {"agent": agent}
            try:
                receipt = await controller.send(agent, body, mode=mode, key=key, guest=guest, **how)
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


def _text_of(file: Path) -> str:
    if str(file) == "-":
        return text_or_stdin("-")
    with file.open("rb") as opened:
        return text_in(opened)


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
