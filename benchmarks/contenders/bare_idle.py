"""A whole program that connects, subscribes and waits: bare_idle.py URL KEY_FILE"""

import asyncio
import sys

import nats


async def wait(url: str, key_file: str) -> None:
    client = await nats.connect(url, nkeys_seed=key_file)
    signals = await client.subscribe("floor-signal")
    await signals.next_msg(timeout=None)


asyncio.run(wait(*sys.argv[1:]))
