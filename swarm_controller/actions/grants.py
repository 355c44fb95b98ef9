"""What the operator has allowed an agent for good, by answering `always`."""

from collections.abc import Mapping
from dataclasses import dataclass

from swarm_controller.store import control_keys, mailboxes
from swarm_wire import hosts
from swarm_wire.agent_control import MAX_GRANT_CHARS, MAX_GRANTS, AgentControl
from swarm_wire.agent_progress import Question, QuestionKind
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.errors import InvalidInput, SwarmError

_FIELDS = {"host": "granted_hosts", "rule": "granted_rules"}


@dataclass(frozen=True)
class Grant:
    agent: str
    kind: str
    """`host` or `rule`."""
    grant: str


def granting(question: Question, now: AgentControl) -> Mapping[str, object]:
    """The fields to set. What it grants is the agent's word, which the operator was shown."""
    is_host = question.kind == QuestionKind.HOST
    field = _FIELDS["host" if is_host else "rule"]
    if not 0 < sum(map(len, question.grants)) <= MAX_GRANT_CHARS:
        raise InvalidInput("there is no rule that would allow this for good", "answer yes or no")
    new = map(hosts.parse_rule, question.grants) if is_host else question.grants
    granted = list(dict.fromkeys([*getattr(now, field), *new]))
    if len(granted) > MAX_GRANTS:
        raise SwarmError(f"it has {MAX_GRANTS} such grants", "revoke some, or answer yes")
    return {field: granted}


async def find(link: Link, agents: list[str]) -> list[Grant]:
    async def of(agent: str) -> list[Grant]:
        now = await mailboxes.read_control(link, agent)
        return [Grant(agent, k, one) for k, field in _FIELDS.items() for one in getattr(now, field)]

    return [grant for some in await fan_out(of, agents) for grant in some]


async def revoke(link: Link, agents: list[str], text: str) -> list[Grant]:
    def is_meant(one: Grant) -> bool:
        return one.grant == (text.lower() if one.kind == "host" else text).strip()

    if not (found := list(filter(is_meant, await find(link, agents)))):
        raise SwarmError(f"{text[:80]!r} is not granted", "see `swarm-controller grants`")
    gone = {_FIELDS[one.kind]: one.grant for one in found}

    def without(now: AgentControl) -> Mapping[str, object]:
        return {
            field: [one for one in getattr(now, field) if one != grant] or None
            for field, grant in gone.items()
        }

    await control_keys.change(link, "grants revoke", [one.agent for one in found], without)
    return found
