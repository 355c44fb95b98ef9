"""The routes that change something. Each is the command of its name, and returns a list where
that prints a line for each agent."""

from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import Field, create_model

from swarm_controller.actions.grants import Grant
from swarm_controller.actions.interrupts import Interruption
from swarm_controller.dashboard.bodies import MAX_KEYS, Body, Selection, Words
from swarm_controller.dashboard.responses import json, returning
from swarm_controller.dashboard.wiring import Swarm
from swarm_controller.views.inference import Change
from swarm_controller.views.waiting_mail import WaitingMail
from swarm_wire.agent_inference import SETTINGS
from swarm_wire.codec import Payload
from swarm_wire.declared import Setting

router = APIRouter(prefix="/api")


class Unset(Selection):
    fields: Annotated[Words, Field(min_length=1, max_length=MAX_KEYS)]


class Rollback(Body):
    agent: str
    revision: int | None = None


class Pause(Selection):
    reason: str | None = None


class Answer(Body):
    id: str
    text: str


class Revoke(Selection):
    grant: str


class DropMail(Body):
    ids: Annotated[Words, Field(min_length=1)]


class Reset(Payload, frozen=True):
    agent: str
    reset: bool


class Paused(Payload, frozen=True):
    agent: str
    paused: bool


class Dismissed(Payload, frozen=True):
    agent: str
    dismissed: bool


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
    takes: Any = Words if setting.takes == list[str] else setting.takes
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


@router.post("/reset", responses=returning(Reset, many=True))
async def reset(swarm: Swarm, body: Selection) -> Response:
    """Each starts a fresh conversation before its next turn."""
    return json([Reset(one.agent, True) for one in await swarm.reset(body.agents)])


@router.post("/set-aside", responses=returning(Interruption, many=True))
async def set_aside(swarm: Swarm, body: Selection) -> Response:
    """Makes dead letters of the mail whose turn has parked an agent."""
    return json(await swarm.set_aside(body.agents))


@router.post("/mail/drop", responses=returning(WaitingMail, many=True))
async def drop_mail(swarm: Swarm, body: DropMail) -> Response:
    return json(await swarm.drop_mail(*body.ids))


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
