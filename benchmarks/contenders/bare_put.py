"""A whole program that connects and puts one key: bare_put.py URL KEY_FILE"""

import asyncio
import sys

import nats


async def put(url: str, key_file: str) -> None:
    client = await nats.connect(url, nkeys_seed=key_file)
    await client.jetstream().publish("$KV.floor.iris", b'{"model":"opus"}')
    await client.close()


asyncio.run(put(*sys.argv[1:]))
