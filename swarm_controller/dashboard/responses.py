"""The library's results and errors as HTTP responses, and their place in the OpenAPI document."""

from dataclasses import is_dataclass
from datetime import datetime
from types import GenericAlias
from typing import Any, get_type_hints

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from swarm_controller import AgentStatus, OpenQuestion, ScheduleEntry, UnknownRollout
from swarm_controller.views.task_history import TaskDetail
from swarm_controller.views.tasks import UnknownTask
from swarm_wire.agent_mail import Mail
from swarm_wire.codec import Payload, encodable, encode
from swarm_wire.errors import BrokerAway, InvalidInput, MailCode, MailRefused, UnknownAgent

_REFERENCE = "#/components/schemas/{name}"
_MAX_ERROR_CHARS = 2000

SCHEMAS: dict[str, Any] = {}
"""Of all that `returning` was given."""


class Refusal(Payload, frozen=True):
    error: str
    code: str | None = None


class DeadLetter(Payload, frozen=True):
    id: int
    agent: str
    sender: str = msgspec.field(name="from")
    at: datetime
    reason: str
    mail: Mail | None = None
    payload: bytes | None = None


def _flattened(name: str, outer: type, field: str, *left_out: str) -> Any:
    """The shape of what `to_json` gives: the fields of one part, with the others beside them."""
    fields = {key: one for key, one in get_type_hints(outer).items() if key not in left_out}
    inner = fields.pop(field)
    if is_dataclass(inner):
        return msgspec.defstruct(name, list((get_type_hints(inner) | fields).items()), frozen=True)
    return msgspec.defstruct(name, list(fields.items()), bases=(inner,), kw_only=True, frozen=True)


Status = _flattened("Status", AgentStatus, "header", "task_alerts")
Question = _flattened("OpenQuestion", OpenQuestion, "question")
Schedule = _flattened("ScheduleEntry", ScheduleEntry, "schedule")
TaskInFull = _flattened("TaskDetail", TaskDetail, "status")


def json(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json")


def returning(*results: Any, many: bool = False) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`. It returns one of `results`."""
    (bad, *shapes), components = msgspec.json.schema_components(
        [Refusal, *(GenericAlias(list, one) if many else one for one in results)],
        ref_template=_REFERENCE,
    )
    good = {"anyOf": shapes} if shapes[1:] else shapes[0]
    SCHEMAS.update(components)
    return {
        status: {"description": text, "content": {"application/json": {"schema": schema}}}
        for status, text, schema in ((200, "Done", good), ("default", "Refused or failed", bad))
    }


async def refusal(_: Request, error: Exception) -> Response:
    status, text, code = 409, str(error), None
    match error:
        case RequestValidationError():
            first = error.errors()[0]
            status, text = 400, f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}"
        case HTTPException():
            status, text = error.status_code, error.detail
        case InvalidInput():
            status = 400
        case UnknownAgent() | UnknownTask() | UnknownRollout():
            status = 404
        case BrokerAway():
            status = 503
        case MailRefused(code=MailCode.INVALID_BODY | MailCode.INVALID_ARGUMENTS):
            status, code = 400, error.code
        case MailRefused():
            status, code = 503 if error.code is MailCode.UNAVAILABLE else 409, error.code
    return json(Refusal(encodable(text[:_MAX_ERROR_CHARS]), code), status)
