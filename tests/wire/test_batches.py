"""A burst of mail gets the answers that it would get one message at a time."""

import asyncio
import json
import random
import signal

import pytest

from swarm_wire import MailRefused
from swarm_wire.client import AgentClient
from swarm_wire.client.dialer import TIMEOUT_SECONDS
from swarm_wire.errors import MailCode
from tests.support.programs import until
from tests.support.tap import Tap


@pytest.fixture
async def pair(swarm):
    await swarm.add("iris", "atlas")
    await swarm.controller.set_limits(max_pending=0, max_inflight_per_pair=0)
    return swarm


async def burst(client, numbers, *, keyed=False):
    async def one(number):
        try:
            return await client.send("atlas", str(number), key=str(number) if keyed else None)
        except MailRefused as refusal:
            return refusal.code

    return await asyncio.gather(*map(one, numbers))


async def sender(swarm):
    """It has read the directory, so a burst's messages keep the order of their calls."""
    iris = await swarm.client("iris")
    await iris.send("atlas", "0")
    return iris


async def stored(swarm):
    """The number in each message of the mailbox, and whether it came in a batch."""
    streams, found = (await swarm.raw_controller()).jetstream(), []
    state = (await streams.stream_info("MAIL_atlas")).state
    for seq in range(state.first_seq, state.last_seq + 1):
        message = await streams.get_msg("MAIL_atlas", seq)
        found.append((int(json.loads(message.data)["body"]), "Nats-Batch-Id" in message.headers))
    return found


async def test_a_burst_is_stored_once_and_in_order_and_mostly_in_batches(pair, pytestconfig):
    receipts = await burst(await sender(pair), range(1, 600))
    assert not any(receipt.duplicate for receipt in receipts)
    numbers, batched = zip(*await stored(pair), strict=True)
    assert list(numbers) == list(range(600))
    assert sum(batched) == 0 if pytestconfig.option.oldest else sum(batched) > 500


@pytest.mark.parametrize("seed", range(3))
async def test_no_message_overtakes_one_that_waits_for_a_batch(pair, seed):
    iris, numbers, dice = await sender(pair), iter(range(1, 600)), random.Random(seed)

    async def keep_sending():
        for number in numbers:
            await iris.send("atlas", str(number))
            await asyncio.sleep(dice.choice((0, 0, 0.002)))

    await asyncio.gather(*(keep_sending() for _ in range(dice.randrange(20, 30))))
    assert [number for number, _ in await stored(pair)] == list(range(600))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("cap", "code"),
    [("max_pending", MailCode.INBOX_FULL), ("max_inflight_per_pair", MailCode.INFLIGHT_FULL)],
)
async def test_a_cap_takes_exactly_as_many_as_fit(pair, seed, cap, code):
    most = random.Random(seed).randrange(20, 90)
    await pair.controller.set_limits(**{cap: most})
    answers = await burst(await sender(pair), range(1, 100))
    assert [one == code for one in answers] == [number >= most for number in range(1, 100)]
    assert [number for number, _ in await stored(pair)] == list(range(most))


@pytest.mark.parametrize("is_refused_for", ["a duplicate", "the cap"])
async def test_no_batch_overtakes_one_that_a_stalled_broker_refuses_late(pair, is_refused_for):
    if is_refused_for == "the cap":
        await pair.controller.set_limits(max_pending=200)
        wanted = list(range(200))
    else:
        async with pair.connect("iris") as earlier:
            await burst(earlier, [30], keyed=True)
        wanted = [30, *range(30), *range(31, 400)]
    iris = await sender(pair)
    pair.broker.signal(signal.SIGSTOP)
    sending = asyncio.create_task(burst(iris, range(1, 400), keyed=True))
    await asyncio.sleep(TIMEOUT_SECONDS + 1.5)
    pair.broker.signal(signal.SIGCONT)
    await sending
    assert [number for number, _ in await stored(pair)] == wanted


async def test_under_the_default_caps_no_batch_can_wait_on_the_brokers_disk(swarm):
    await swarm.add("iris", "atlas")
    answers = await burst(await sender(swarm), range(1, 64))
    assert answers[7:] == [MailCode.INFLIGHT_FULL] * 56
    assert await stored(swarm) == [(number, False) for number in range(8)]
    info = await (await swarm.raw_controller()).request("$JS.API.STREAM.INFO.MAIL_atlas")
    assert not json.loads(info.data)["config"].get("allow_atomic")


async def test_only_the_repeats_in_a_burst_are_duplicates(pair):
    async with pair.connect("iris") as earlier:
        await burst(earlier, [30, 50], keyed=True)
    receipts = await burst(await sender(pair), range(1, 64), keyed=True)
    assert [number for number, one in enumerate(receipts, 1) if one.duplicate] == [30, 50]
    assert sorted(number for number, _ in await stored(pair)) == list(range(64))


async def test_a_broker_that_does_not_sync_gets_no_batch(pair):
    pair.dir.config.write_text(pair.dir.config.read_text() + '[broker]\nsync_interval = "2m"\n')
    await pair.members.apply()
    await burst(await sender(pair), range(1, 64))
    assert await stored(pair) == [(number, False) for number in range(64)]


async def test_a_sender_that_gives_up_holds_up_no_other(pair):
    iris = await sender(pair)
    sends = [asyncio.create_task(iris.send("atlas", str(number))) for number in range(1, 64)]
    await asyncio.sleep(0)
    sends.pop(40).cancel()
    await asyncio.sleep(0)
    sends.pop(50).cancel()
    await asyncio.gather(*sends)
    assert {number for number, _ in await stored(pair)} >= set(range(64)) - {41, 52}


@pytest.mark.parametrize("reaches_the_broker", [False, True])
async def test_a_batch_whose_receipt_is_lost_is_stored_once(pair, reaches_the_broker):
    async with (
        Tap(pair.dir.url()) as tap,
        AgentClient.connect("iris", url=tap.url, key_file=pair.dir.agent_key("iris")) as iris,
    ):
        await iris.send("atlas", "0")
        if reaches_the_broker:
            tap.drop_replies()
        else:
            tap.stop()
        sending = asyncio.create_task(burst(iris, range(1, 64)))

        async def has_gone_out():
            pending = (await pair.status("atlas")).pending
            return pending == 64 if reaches_the_broker else tap.seen["agent-mail"] > 1

        await until(has_gone_out)
        tap.cut()
        receipts = await sending
    assert [receipt.duplicate for receipt in receipts] == [reaches_the_broker] * 63
    assert sorted(number for number, _ in await stored(pair)) == list(range(64))
