"""The short ways around nats-py must keep what its long ones promise."""

import asyncio
import random
import signal
import time

import psutil
import pytest

from swarm_controller import Controller
from swarm_controller.store.access import Access
from swarm_wire import BrokerAway
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.recent import Recent
from tests.support.programs import PATIENCE_SECONDS, until
from tests.support.tap import Tap


@pytest.fixture
async def link(swarm):
    async with Access.local(swarm.dir).connect() as link:
        yield link


async def overhear(swarm, subject):
    heard, raw = [], await swarm.raw_controller()

    async def hear(message):
        heard.append(message)

    await raw.subscribe(subject, cb=hear)
    for _ in range(2):  # nats-py's first ping overtakes the subscription.
        await raw.flush()
    return heard


async def test_a_large_swarms_broker_is_given_longer_to_answer(swarm, link):
    swarm.broker.signal(signal.SIGSTOP)
    try:
        await until(lambda: psutil.Process(swarm.broker.pid).status() == psutil.STATUS_STOPPED)
        with pytest.raises(BrokerAway, match="did not answer"):
            await link.request("$JS.API.INFO", timeout=0.1)
        link.allow_for(10_000)
        asking = asyncio.create_task(link.request("$JS.API.INFO", timeout=0.1))
        await asyncio.sleep(0.5)
    finally:
        swarm.broker.signal(signal.SIGCONT)
    assert b"streams" in (await asking).data


async def test_messages_of_any_size_arrive_whole_and_in_order(swarm, link):
    dice, heard = random.Random(1), await overhear(swarm, "test.>")
    sizes = [dice.choice((0, 1, 1000, 2**16, 2**16 + 1, 2**20)) for _ in range(100)]
    payloads = [dice.randbytes(size) for size in sizes]
    for number, payload in enumerate(payloads):
        await link.publish(f"test.{number}", payload)
        if dice.random() < 0.2:
            await asyncio.sleep(0.002)
    await until(lambda: len(heard) == len(payloads))
    assert [(one.subject, one.data) for one in heard] == [
        (f"test.{number}", payload) for number, payload in enumerate(payloads)
    ]


async def test_no_subject_or_header_can_say_more_than_itself(swarm, link):
    heard = await overhear(swarm, "test.>")
    for subject, reply in (("test.a 0\r\n\r\nPUB test.b", ""), ("test.a", "x 0\r\n\r\nPUB test.b")):
        with pytest.raises(BrokerAway):
            await link.publish(subject, reply=reply)
    with pytest.raises(BrokerAway):  # Nobody answers.
        await link.request("test.c", headers={"One": "é\r\nTwo: 2"}, timeout=0.1)
    (only,) = await until(lambda: heard)
    assert (only.subject, list(only.headers)) == ("test.c", ["One"])


async def test_each_request_times_out_by_its_own_deadline(swarm, link):
    heard = await overhear(swarm, "test.>")
    patient = asyncio.create_task(link.request("test.patient", timeout=PATIENCE_SECONDS))
    await until(lambda: heard)
    hasty = [link.request("test.hasty", timeout=seconds) for seconds in (0.3, 0.1, 0.2)]
    for error in await asyncio.gather(*hasty, return_exceptions=True):
        assert "did not answer" in str(error)
    await heard[1].respond(b"late")
    await heard[0].respond(b"in time")
    assert (await patient).data == b"in time"


async def test_a_request_fails_as_soon_as_its_connection_is_lost(swarm, link):
    heard = await overhear(swarm, "test.>")
    waiting = asyncio.create_task(link.request("test.a", timeout=10 * PATIENCE_SECONDS))
    await until(lambda: heard)
    await swarm.broker.kill()
    with pytest.raises(BrokerAway, match="lost the broker"):
        await asyncio.wait_for(waiting, PATIENCE_SECONDS)


async def test_a_reset_between_two_writes_is_a_lost_broker_and_no_other_error(swarm, link):
    """Of the Pythons, only 3.12 has been seen to fail this without the guard."""
    swarm.broker.signal(signal.SIGSTOP)
    await link.publish("test.a", b"unread, so that its death resets the connection")
    swarm.broker.signal(signal.SIGKILL)

    async def keep_writing():
        for _ in range(5000):
            time.sleep(0.002)  # Blocking, since the reading must not notice first.
            await link.publish("test.a")
            await asyncio.sleep(0)

    with pytest.raises(BrokerAway):
        await keep_writing()


async def test_a_broker_that_reads_nothing_holds_the_sender_up(swarm, link):
    sent, chunk = 0, bytes(2**15)

    async def flood():
        nonlocal sent
        while sent < 100 * 2**20:
            await link.publish("test.flood", chunk)
            sent += len(chunk)
            await asyncio.sleep(0)

    swarm.broker.signal(signal.SIGSTOP)
    try:
        flooding, before = asyncio.create_task(flood()), None
        while sent != before:
            before = sent
            await asyncio.sleep(0.2)
    finally:
        swarm.broker.signal(signal.SIGCONT)
    assert sent < 50 * 2**20
    await flooding


async def test_a_good_key_is_not_refused_for_arriving_during_a_reload(swarm):
    async def status(url):
        async with Controller.connect(swarm.dir.root, url=url) as controller:
            return await controller.status()

    await swarm.add("iris")
    async with Tap(swarm.dir.url()) as tap:
        tap.stop()
        asking = asyncio.create_task(status(tap.url))
        await until(
            lambda: swarm.broker.signal(signal.SIGHUP) or "authentication error" in swarm.broker.err
        )
        tap.release()
        assert len(await asking) == 1


async def test_a_listener_that_fails_does_not_end_the_reading(swarm, link):
    heard = []

    async def listener(_subject, _reply, data, _headers):
        heard.append(int(data))

    await link.listen("test.a", listener)
    for data in (b"1", b"no number", b"2"):
        await link.publish("test.a", data)
    await until(lambda: heard == [1, 2])


async def test_a_fan_out_keeps_its_order_and_its_bound_and_stops_at_a_failure():
    begun, running, most = [], set(), 0

    async def call(number):
        nonlocal most
        begun.append(number)
        running.add(number)
        most = max(most, len(running))
        for _ in range(number * 7 % 5):
            await asyncio.sleep(0)
        running.remove(number)
        return 1 / (50 - number)

    assert await fan_out(call, range(50), at_once=4) == [1 / (50 - n) for n in range(50)]
    with pytest.raises(ZeroDivisionError):
        await fan_out(call, range(1000), at_once=4)
    assert (most, running) == (4, set())
    assert max(begun) < 60


def test_a_bounded_memory_forgets_the_oldest_first():
    recent = Recent(2)
    for key in "abac":
        recent[key] = None
    assert list(recent) == ["b", "c"]
