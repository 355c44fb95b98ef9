"""The guards on an agent's mail: KV `agent-control`, one key per agent.

Only the controller writes, and the agent reads as it does `agent-inference`. An absent field has
its default, and 0 turns a guard off.
"""

from typing import Annotated

import msgspec

from swarm_wire import jetstream
from swarm_wire.codec import Payload

__all__ = ["BUCKET", "STREAM", "AgentControl", "direct_get_subject", "key_subject"]

BUCKET = "agent-control"
STREAM = jetstream.bucket_stream(BUCKET)

TEMPLATE_KEY = "_swarm"
"""What a new agent's key starts as. No agent can have this name."""

Limit = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]


def key_subject(agent: str) -> str:
    return jetstream.key_subject(BUCKET, agent)


def direct_get_subject(agent: str) -> str:
    return jetstream.direct_get_subject(STREAM, key_subject(agent))


class AgentControl(Payload, frozen=True):
    mail: bool = True
    max_body_bytes: Limit = 32768
    max_hops: Limit = 32
    max_pending: Limit = 128
    max_inflight_per_pair: Limit = 8
