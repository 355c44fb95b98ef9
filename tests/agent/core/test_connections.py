"""A socket may become ready in the very pass of the loop in which its reader is cancelled."""

import asyncio
import socket
from functools import partial

import pytest

from hive_agent.core.connections import listen
from hive_agent.gateway import listening
from hive_agent.harness.acp import sockets


async def echo(question):
    return question


SERVERS = {
    "gateway": partial(listening.serve, None),
    "acp": partial(sockets.serve, attend=partial(sockets.answer_once, echo)),
}


@pytest.fixture
def listener(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with listen(tmp_path, "door") as bound:
        yield bound


@pytest.fixture
def program():
    with socket.socket(socket.AF_UNIX) as unconnected:
        yield unconnected


async def logged_by_cancelling(task, passes):
    logged = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: logged.append(context))
    for _ in range(passes):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    return logged


async def settle():
    for _ in range(50):
        await asyncio.sleep(0)


@pytest.mark.parametrize("passes", range(3))
@pytest.mark.parametrize("server", SERVERS)
async def test_a_server_may_end_as_a_program_connects(listener, program, server, passes):
    serving = asyncio.create_task(SERVERS[server](listener))
    await settle()
    program.connect("door")
    assert await logged_by_cancelling(serving, passes) == []


@pytest.mark.parametrize("passes", range(3))
async def test_a_server_may_end_as_a_program_hangs_up(listener, program, passes):
    serving = asyncio.create_task(SERVERS["acp"](listener))
    program.connect("door")
    await settle()
    asyncio.get_running_loop().call_soon(program.close)
    assert await logged_by_cancelling(serving, passes) == []
