"""The part of an agent's table that follows it to any hive: KV `agent-role`, one key per agent.

`apply` writes it from `swarm.toml`, and only that agent reads. With no key, nothing was given.
"""

from typing import Any

import msgspec

from swarm_wire import jetstream
from swarm_wire.codec import Payload

__all__ = ["BUCKET", "PORTABLE", "Role", "direct_get_subject"]

BUCKET = "agent-role"
PORTABLE = (
    *("harness", "prompt", "tools", "deny", "ask_permission"),
    *("model", "effort", "subagent_models"),
)


def direct_get_subject(agent: str) -> str:
    stream = jetstream.bucket_stream(BUCKET)
    return jetstream.direct_get_subject(stream, jetstream.key_subject(BUCKET, agent))


class Role(Payload, frozen=True):
    table: dict[str, Any] = msgspec.field(default_factory=dict)
    """The `PORTABLE` keys that it was given."""
    needs: tuple[str, ...] = ()
    """What else it was given, which belongs to a machine. Only the names: `env.TOKEN`."""
