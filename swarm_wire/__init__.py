"""The contract between the controller, the agents and anyone else on the broker.

Each bucket or stream has one module with its names, subjects and types. Nothing here does I/O;
`swarm_wire.client` does. The public surface is what each module's `__all__` names.
"""

from swarm_wire.codec import decode, encode
from swarm_wire.errors import (
    BrokerAway,
    InvalidInput,
    KeyRefused,
    MailCode,
    MailRefused,
    SwarmError,
    Undecodable,
    UnknownAgent,
)

__version__ = "0.1.0"

__all__ = [
    "BrokerAway",
    "InvalidInput",
    "KeyRefused",
    "MailCode",
    "MailRefused",
    "SwarmError",
    "Undecodable",
    "UnknownAgent",
    "decode",
    "encode",
]
