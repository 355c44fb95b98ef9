"""The agent runtime behind `hive-agent`. Of this package, only `run` is public.

To follow a message, read `mail/dispatch`, `turn/loop`, `turn/conversation` and a harness.
"""

from hive_agent.embedding import run

__all__ = ["run"]
