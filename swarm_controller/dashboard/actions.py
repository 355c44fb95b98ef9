"""The routes that change something. Each is the command of its name, and returns a list where
that prints a line for each agent."""

from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from swarm_controller.actions.grants import Grant
from swarm_controller.actions.interrupts import Interruption
from swarm_controller.dashboard.responses import json, returning
from swarm_controller.dashboard.wiring import Swarm
from swarm_controller.store.selection import MAX_TERMS
from swarm_controller.views.inference import Change
from swarm_wire.agent_inference import SETTINGS
from swarm_wire.agent_mail import Mode
from swarm_wire.client.fan_out import fan_out
from swarm_wire.codec import Payload
from swarm_wire.declared import Setting
from swarm_wire.errors import InvalidInput, MailRefused, SwarmError

router = APIRouter(prefix="/api")

_MAX_KEYS = 32
# pydantic would otherwise build an error for each wrong entry, hundreds of times its size.
_Words = Annotated[list[str], Field(fail_fast=True)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _is_small(cls, body: object) -> object:
        if isinstance(body, dict):
            if len(body) > _MAX_KEYS:
                raise ValueError(f"it has more than {_MAX_KEYS} keys")
            for key, value in body.items():
                if isinstance(value, list) and len(value) > MAX_TERMS:
                    raise ValueError(f"{key[:80]} has more than {MAX_TERMS:,} entries")
        return body


class Selection(_Body):
    agents: Annotated[str | _Words, Field(description="Names, `@tag` or `@all`")]


class Unset(Selection):
    fields: Annotated[_Words, Field(min_length=1, max_length=_MAX_KEYS)]


class Rollback(_Body):
    agent: str
    revision: int | None = None


class SetBudget(Selection):
    usd: Annotated[float | None, Field(description="For each day. Null lifts it.")]


class Pause(Selection):
    reason: str | None = None


class Send(Selection):
    text: str
    mode: Annotated[str, Field(description=", ".join(Mode))] = Mode.STEER
    id: Annotated[str | None, Field(description="A repeated key delivers once.")] = None
    guest: bool = False


class Answer(_Body):
    id: str
    text: str


class Revoke(Selection):
    grant: str


class Budget(Payload, frozen=True):
    agent: str
    budget_usd: float | None


class Paused(Payload, frozen=True):
    agent: str
    paused: bool


class Dismissed(Payload, frozen=True):
    agent: str
    dismissed: bool


class Sent(Payload, frozen=True):
    """A receipt, or an error."""

    agent: str
    message_id: str | None = None
    mode: str | None = None
    recipient_state: str | None = None
    duplicate: bool | None = None
    error: str | None = None
    code: str | None = None


class Answered(Payload, frozen=True):
    id: str
    answer: str


class Replayed(Payload, frozen=True):
    id: int
    message_id: str


class Dropped(Payload, frozen=True):
    id: int
    dropped: bool


def _add_route(field: str, setting: Setting) -> None:
    takes: Any = _Words if setting.takes == list[str] else setting.takes
    fields: Any = {field: (takes, ...)}
    name = f"set_{field}"
    schema: Any = create_model(name.title().replace("_", ""), __base__=Selection, **fields)

    async def set_field(swarm: Swarm, body: schema) -> Response:
        return json(await swarm.set(body.agents, **{field: getattr(body, field)}))

    path, responses = f"/{name}".replace("_", "-"), returning(Change, many=True)
    router.post(path, name=name, description=setting.summary, responses=responses)(set_field)


for _field, _setting in SETTINGS.items():
    _add_route(_field, _setting)


@router.post("/unset", responses=returning(Change, many=True))
async def unset(swarm: Swarm, body: Unset) -> Response:
    return json(await swarm.unset(body.agents, *body.fields))


@router.post("/rollback", responses=returning(Change))
async def rollback(swarm: Swarm, body: Rollback) -> Response:
    return json(await swarm.rollback(body.agent, body.revision))


@router.post("/set-budget", responses=returning(Budget, many=True))
async def set_budget(swarm: Swarm, body: SetBudget) -> Response:
    changes = await swarm.set_budget(body.agents, body.usd)
    return json([Budget(one.agent, one.control.budget_usd) for one in changes])


@router.post("/pause", responses=returning(Paused, many=True))
async def pause(swarm: Swarm, body: Pause) -> Response:
    return json([Paused(one.agent, True) for one in await swarm.pause(body.agents, body.reason)])


@router.post("/resume", responses=returning(Paused, many=True))
async def resume(swarm: Swarm, body: Selection) -> Response:
    return json([Paused(one.agent, False) for one in await swarm.resume(body.agents)])


@router.post("/dismiss", responses=returning(Dismissed, many=True))
async def dismiss(swarm: Swarm, body: Selection) -> Response:
    """Ends the alerts about what is over."""
    return json([Dismissed(one.agent, True) for one in await swarm.dismiss(body.agents)])


@router.post("/interrupt", responses=returning(Interruption, many=True))
async def interrupt(swarm: Swarm, body: Selection) -> Response:
    """Returns once each header confirms it, or after 20 s."""
    return json(await swarm.interrupt(body.agents))


@router.post("/send", responses=returning(Sent, many=True))
async def send(swarm: Swarm, body: Send) -> Response:
    """One refusal does not stop the rest: the status is then 207. If all refuse, it is an error."""
    errors: list[SwarmError] = []

    async def send_one(agent: str) -> Sent:
        try:
            got = await swarm.send(agent, body.text, mode=body.mode, key=body.id, guest=body.guest)
        except InvalidInput:
            raise
        except SwarmError as error:
            errors.append(error)
            code = error.code if isinstance(error, MailRefused) else None
            return Sent(agent, error=str(error), code=code)
        return Sent(agent, got.message_id, got.mode, got.recipient_state, got.duplicate)

    results = await fan_out(send_one, await swarm.agents(body.agents))
    if len(errors) == len(results):
        raise errors[0]
    return json(results, 207 if errors else 200)


@router.post("/answer", responses=returning(Answered))
async def answer(swarm: Swarm, body: Answer) -> Response:
    """A permission takes `yes`, `always`, or `no` and any reason."""
    return json(Answered(body.id, await swarm.answer(body.id, body.text)))


@router.post("/grants/revoke", responses=returning(Grant, many=True))
async def revoke_grant(swarm: Swarm, body: Revoke) -> Response:
    return json(await swarm.revoke(body.agents, body.grant))


@router.post("/dead-letters/{number}/replay", responses=returning(Replayed))
async def replay_dead_letter(swarm: Swarm, number: int) -> Response:
    return json(Replayed(number, await swarm.replay_dead_letter(number)))


@router.post("/dead-letters/{number}/drop", responses=returning(Dropped))
async def drop_dead_letter(swarm: Swarm, number: int) -> Response:
    await swarm.drop_dead_letter(number)
    return json(Dropped(number, True))
