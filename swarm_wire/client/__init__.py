"""The connection to NATS, and what agents do over it. Only `AgentClient` is public."""

from swarm_wire.client.agent_client import AgentClient, Message

__all__ = ["AgentClient", "Message"]
