"""The agent runtime behind `hive-agent`. The command is public; nothing in this package is.

To follow a message, read `sorting`, `turns`, `conversation`, a harness and `outbox`, in that order.
"""
