"""The agent runtime behind `hive-agent`. Of this package, only `run` is public.

To follow a message, read `sorting`, `turns`, `conversation`, a harness and `outbox`, in that order.
"""

from hive_agent.embedding import run

__all__ = ["run"]
