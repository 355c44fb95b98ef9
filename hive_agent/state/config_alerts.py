"""What is wrong with an agent's own table and environment, and can be seen before any turn."""

import os

from hive_agent.core.spec import Spec
from swarm_host.config import credentials
from swarm_wire.alerts import Alert, AlertCode


def ignored_keys(spec: Spec) -> Alert | None:
    if not (keys := spec.config.ignored_keys(spec.kind)):
        return None
    text = f"the {spec.kind.name} harness ignores {', '.join(keys)}"
    return Alert(AlertCode.SETTING_IGNORED, text, "take that out of its table in swarm.toml")


def no_key(spec: Spec) -> Alert | None:
    """It still tries, since its harness may know a way to log in that we do not."""
    if spec.kind.calls_a_model and credentials.lacks_key(spec.config, os.environ):
        return Alert(AlertCode.NO_MODEL_KEY, "it has no model key", credentials.NO_KEY_MEND)
    return None
