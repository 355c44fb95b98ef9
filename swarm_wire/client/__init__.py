"""The only code that talks to NATS. `AgentClient` is public; the parts under it are not."""

from swarm_wire.client.agent_client import AgentClient, Message

__all__ = ["AgentClient", "Message"]
