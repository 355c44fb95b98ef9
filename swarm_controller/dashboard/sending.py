"""`POST /api/send`, which can wait for the answers."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Request, Response
from msgspec.structs import replace
from pydantic import Field

from swarm_controller import Controller, NoAnswer
from swarm_controller.dashboard.bodies import Selection
from swarm_controller.dashboard.callers import Caller
from swarm_controller.dashboard.responses import json, returning
from swarm_controller.dashboard.waits import MAX_WAIT_SECONDS, while_wanted
from swarm_controller.dashboard.wiring import Swarm, Who
from swarm_controller.members.tokens import Scope
from swarm_wire.agent_mail import Mode
from swarm_wire.client.fan_out import AT_ONCE, fan_out
from swarm_wire.codec import Payload
from swarm_wire.errors import InvalidInput, MailRefused, SwarmError

router = APIRouter(prefix="/api")


class Send(Selection):
    text: str
    mode: Annotated[str | None, Field(description=", ".join(Mode))] = None
    id: Annotated[str | None, Field(description="A repeated key delivers once.")] = None
    guest: bool = False
    wait: Annotated[bool, Field(description="Return the answer too.")] = False
    timeout: Annotated[
        float | None,
        Field(ge=0, le=MAX_WAIT_SECONDS, description="Wait, but only so many seconds."),
    ] = None

    @property
    def waits(self) -> bool:
        return self.wait or self.timeout is not None


class Sent(Payload, frozen=True):
    """A receipt and any answer, or an error."""

    agent: str
    message_id: str | None = None
    mode: str | None = None
    recipient_state: str | None = None
    duplicate: bool | None = None
    answer: str | None = None
    success: bool | None = None
    truncated: bool = False
    error: str | None = None
    code: str | None = None


@router.post("/send", responses=returning(Sent, many=True))
async def send(request: Request, swarm: Swarm, who: Who, body: Send) -> Response:
    """One refusal does not stop the rest: the status is then 207. If all refuse, it is an error."""
    if who.token.scope is Scope.SEND and body.mode not in (None, Mode.QUEUE):
        # It would join somebody else's turn, and get that answer.
        raise HTTPException(403, "this token's mail gets a turn of its own; give no mode")
    names = await swarm.agents(await who.narrow(swarm, body.agents))
    if not body.waits:
        return await _send_all(swarm, who, body, names)
    return await while_wanted(request, who, lambda: _send_all(swarm, who, body, names))


async def _send_all(swarm: Controller, who: Caller, body: Send, names: list[str]) -> Response:
    errors: list[SwarmError] = []
    only_sends = who.token.scope is Scope.SEND
    # With the operator's key for a message, it would get the answer to that.
    key = f"{who.token.name}\0{body.id}" if only_sends and (body.id or "").strip() else body.id
    alone = only_sends or (body.waits and body.mode is None)

    async def send_one(agent: str) -> Sent:
        sent = Sent(agent)
        try:
            got = await swarm.send(
                agent, body.text, mode=body.mode, key=key, guest=body.guest, alone=alone,
                may_be_long=True,
            )  # fmt: skip
            sent = Sent(agent, got.message_id, got.mode, got.recipient_state, got.duplicate)
            if not body.waits:
                return sent
            answer = await swarm.wait_for_answer(agent, got, timeout=body.timeout)
            if answer.interrupted:
                raise NoAnswer("its turn was interrupted, and the message counts as handled")
            facts = {"success": answer.success, "truncated": answer.truncated}
            return replace(sent, answer=answer.text, **facts)
        except InvalidInput:
            raise
        except SwarmError as error:
            errors.append(error)
            code = error.code if isinstance(error, MailRefused) else None
            return replace(sent, error=str(error), code=code)

    results = await fan_out(send_one, names, len(names) if body.waits else AT_ONCE)
    if len(errors) == len(results):
        raise errors[0]
    return json(results, 207 if errors else 200)
