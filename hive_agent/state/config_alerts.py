"""What is wrong with an agent's own table and environment, and can be seen before any turn."""

import os

from hive_agent.core.spec import Spec
from swarm_host import confinement
from swarm_host.config import credentials
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.names import listed


def ignored_keys(spec: Spec) -> Alert | None:
    if not (keys := spec.config.ignored_keys(spec.kind)):
        return None
    text = f"the {spec.kind.name} harness ignores {', '.join(keys)}"
    return Alert(AlertCode.SETTING_IGNORED, text, "take that out of its table in swarm.toml")


def missing_folders(spec: Spec) -> Alert | None:
    named = (*spec.config.add_dirs, *spec.config.read_dirs)
    if not (missing := [one for one in named if not os.path.exists(spec.swarm.resolve(one))]):  # noqa: PTH110
        return None
    text = f"there is no {listed(missing)}, which its `add_dirs` or `read_dirs` names"
    return Alert(
        AlertCode.SETTING_IGNORED, text, "make it or mend the table, and restart the agent"
    )


def no_program(spec: Spec) -> Alert | None:
    """Only for one that has a known way to be installed. Any other may yet be built."""
    for program, mend in spec.kind.missing_programs(spec.config, spec.swarm, spec.workdir):
        if program in spec.kind.installs:
            return Alert(AlertCode.HARNESS_FAILING, f"there is no {program} on its PATH", mend)
    return None


def no_key(spec: Spec) -> Alert | None:
    """It still tries, since its harness may know a way to log in that we do not."""
    if not (spec.kind.calls_a_model and spec.kind.needs_a_key):
        return None
    isolated = confinement.of_agent(spec.config.sandbox, spec.confined_by).isolates
    mend = credentials.mend_for_no_key(spec.config, os.environ, isolated=isolated)
    return Alert(AlertCode.NO_MODEL_KEY, "it has no model key", mend) if mend else None


def bypasses_the_gateway(spec: Spec) -> Alert | None:
    if not (spec.kind.calls_a_model and credentials.uses_a_cloud(spec.config, os.environ)):
        return None
    text = (
        "its programs can read its cloud's credentials, and only the calls that its harness "
        "reports are counted"
    )
    mend = "give it credentials for inference alone, and set a spending limit in that cloud"
    return Alert(AlertCode.GATEWAY_BYPASSED, text, mend)
