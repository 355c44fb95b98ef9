"""Kills agents and the broker with -9 at seeded moments, while mail flows."""

import asyncio
import os
import random
import re
import sqlite3
import time
from collections import Counter
from contextlib import closing

from swarm_wire import MailRefused
from tests.support.programs import until
from tests.support.rig import WORKER

SECONDS = float(os.environ.get("CHAOS_SECONDS", 25))
SEED = int(os.environ.get("CHAOS_SEED", 1))
WORKERS, SENDERS = ("iris", "atlas"), ("ann", "bob")
TAG = re.compile(r"#(\w+)-(\d+)#")


async def test_through_random_kills_accepted_mail_is_handled_in_order_and_never_again(swarm):
    print(f"seed {SEED}, {SECONDS:g} s")
    await swarm.controller.set_limits(max_hops=0)
    await swarm.add(*WORKERS, command=WORKER, reply=True)
    await swarm.add(*SENDERS)
    agents = {name: await swarm.start(name) for name in WORKERS}
    clients = {name: await swarm.client(name) for name in SENDERS}
    accepted = {name: {} for name in WORKERS}  # The id of each message, and its tag.
    checkpoints, answered = [], Counter()
    end = time.monotonic() + SECONDS

    async def send(sender, to):
        dice = random.Random(f"{SEED}{sender}{to}")
        number = 0
        while time.monotonic() < end:
            number += 1
            body = f"#{sender}-{number}#" + (" POISON" if dice.random() < 0.02 else "")
            while True:  # Under one key until it is known to be stored.
                try:
                    receipt = await clients[sender].send(to, body, key=f"{to}{number}")
                    break
                except MailRefused as refusal:
                    assert refusal.retryable and time.monotonic() < end + 60  # noqa: PT017, PT018
                    await asyncio.sleep(0.05)
            accepted[to][receipt.message_id] = (sender, number)
            await asyncio.sleep(dice.uniform(0, 0.1))

    async def read_replies(sender):
        while True:
            reply = await clients[sender].receive()
            tags = TAG.findall(reply.body)
            answered.update((reply.sender, who, int(n)) for who, n in tags if who == sender)
            await clients[sender].ack(reply)

    def journaled(name):
        path = swarm.dir.harness_dir(name) / "state" / "journal.sqlite"
        with closing(sqlite3.connect(path)) as journal:
            return {row[0] for row in journal.execute("SELECT id FROM mail WHERE done")}

    async def kill():
        dice, kills = random.Random(SEED), 0
        while time.monotonic() < end or kills < 4:
            await asyncio.sleep(dice.uniform(0.2, 4))
            victim, kills = dice.choice([*WORKERS, "broker"]), kills + 1
            if victim == "broker":
                await swarm.broker.kill()
                await swarm.start_broker()
            else:
                await agents[victim].kill()
                agents[victim] = swarm.launch(victim)
            checkpoints.extend((name, journaled(name), len(swarm.turns(name))) for name in WORKERS)
        return kills

    readers = [asyncio.create_task(read_replies(sender)) for sender in SENDERS]
    kills, *_ = await asyncio.gather(kill(), *(send(s, to) for s in SENDERS for to in WORKERS))
    await swarm.drained(*WORKERS)
    dead = await swarm.controller.dead_letters()
    print(f"{kills} kills, {sum(map(len, accepted.values()))} accepted, {len(dead)} dead")

    for name in WORKERS:
        turns = [turn["text"] for turn in swarm.turns(name)]
        tags = [[(sender, int(n)) for sender, n in TAG.findall(text)] for text in turns]
        last_turn = {tag: index for index, turn in enumerate(tags) for tag in turn}
        buried = {one.message_id for one in dead if one.agent == name}
        handled = [tag for id_, tag in accepted[name].items() if id_ not in buried]
        assert len(handled) > 5 * len(buried)
        replies = {(name, *tag) for tag in handled}
        await until(lambda replies=replies: answered.keys() >= replies)
        assert {answered[reply] for reply in replies} == {1}
        assert journaled(name) == accepted[name].keys()
        assert all("POISON" not in turns[last_turn[tag]] for tag in handled)
        for sender in SENDERS:
            places = [
                (last_turn[tag], tags[last_turn[tag]].index(tag))
                for tag in sorted(handled)
                if tag[0] == sender
            ]
            assert places == sorted(places)
        for agent, done, turns_by_then in checkpoints:
            if agent == name:
                assert all(last_turn.get(accepted[name][id_], -1) < turns_by_then for id_ in done)
    for reader in readers:
        reader.cancel()
