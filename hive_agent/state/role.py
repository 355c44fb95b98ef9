"""How the agent's role, as the broker has it, compares with what it was started in."""

from dataclasses import dataclass

from hive_agent.core.spec import Spec
from swarm_host.config.harnesses import DEFAULT
from swarm_host.config.roles import lacking
from swarm_wire.agent_role import Role
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.errors import InvalidInput
from swarm_wire.names import listed

_MEND = "give that to `hive-agent run` there, in a flag or in its table in a `--config` file"


@dataclass(frozen=True)
class RoleState:
    is_known: bool = True
    is_outdated: bool = False
    """Whether the agent must be built again."""
    unfit: Alert | None = None
    incomplete: Alert | None = None

    @property
    def is_in_effect(self) -> bool:
        return self.is_known and not self.is_outdated


def role_state(spec: Spec, role: Role | None) -> RoleState:
    if spec.own_table is None:
        return RoleState()
    if role is None:
        return RoleState(is_known=False)
    try:
        wanted = spec.in_role(role)
    except InvalidInput as error:
        text = f"it cannot run in its role on {spec.hive}: {error.problem}"
        return RoleState(unfit=Alert(AlertCode.ROLE_INCOMPLETE, text, _MEND))
    is_as_planned = role.table.get("harness", DEFAULT.name) == wanted.kind.name
    # A flag may have given it a workdir.
    workdir = {} if spec.workdir == spec.swarm.workdir(spec.name).resolve() else {"workdir": ""}
    lacks = lacking(role, {**workdir, **spec.own_table}) if is_as_planned else []
    text = f"{spec.hive} does not give it {listed(lacks)}, which its table in the swarm has"
    incomplete = Alert(AlertCode.ROLE_INCOMPLETE, text, _MEND) if lacks else None
    return RoleState(is_outdated=wanted.config != spec.config, incomplete=incomplete)
