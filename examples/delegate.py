"""Hands a job to an agent from a plain Python program, and prints its reply.

swarm-controller add-agent script --external
python examples/delegate.py URL script KEY_FILE iris "Count the TODOs, and mail me the number."

`add-agent` prints the key file, and `swarm-controller info` the URL.
"""

import asyncio
import sys

from swarm_wire import SwarmError
from swarm_wire.client import AgentClient


async def delegate(url: str, name: str, key_file: str, to: str, job: str) -> None:
    async with AgentClient.connect(name, url=url, key_file=key_file) as client:
        receipt = await client.send(to, job)
        print(f"stored as {receipt.message_id}; {to} is {receipt.recipient_state}")
        while True:
            message = await client.receive()
            print(f"{message.sender}: {message.body}")
            await client.ack(message)  # Last, so that a crash before it loses nothing.
            if message.sender == to:
                return


if __name__ == "__main__":
    if len(sys.argv) != 6:
        sys.exit(__doc__)
    try:
        asyncio.run(delegate(*sys.argv[1:]))
    except SwarmError as error:
        sys.exit(f"error: {error}")
