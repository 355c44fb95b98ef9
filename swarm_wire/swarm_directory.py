"""Who exists: KV `swarm-directory`.

Only the controller writes. The whole directory is one key, so that one DIRECT.GET reads it whole
and nobody sees half a change. With no key, the swarm has never been set up.
"""

from swarm_wire import jetstream
from swarm_wire.codec import Payload

__all__ = ["BUCKET", "KEY", "STREAM", "Directory", "Member", "direct_get_subject", "key_subject"]

BUCKET = "swarm-directory"
STREAM = jetstream.bucket_stream(BUCKET)
KEY = "agents"


def key_subject() -> str:
    return jetstream.key_subject(BUCKET, KEY)


def direct_get_subject() -> str:
    return jetstream.direct_get_subject(STREAM, key_subject())


class Member(Payload, frozen=True):
    description: str | None = None
    tags: tuple[str, ...] = ()
    peers: tuple[str, ...] | None = None
    """Whom it consents to talk to. Absent: everyone."""
    projects: tuple[str, ...] = ()
    """Those in which it is a worker, a reviewer or a lead."""

    def accepts(self, other: str) -> bool:
        return self.peers is None or other in self.peers


class Directory(Payload, frozen=True):
    agents: dict[str, Member]
    relaxed_sync: bool = False
    """Whether the broker accepts a message before it has synced it."""

    def linked(self, one: str, other: str) -> bool:
        """A link needs the consent of both ends, so it is always two-way."""
        first, second = self.agents.get(one), self.agents.get(other)
        if first is None or second is None or one == other:
            return False
        return first.accepts(other) and second.accepts(one)

    def neighbors(self, agent: str) -> list[str]:
        member = self.agents.get(agent)
        named = self.agents if member is None or member.peers is None else member.peers
        return sorted({other for other in named if self.linked(agent, other)})
