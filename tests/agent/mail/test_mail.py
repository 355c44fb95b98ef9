"""Mail between agents: the client, the caps, the hop limit and `--reply`."""

import asyncio
import json
import signal
import sys
import time
from collections import Counter

import psutil
import pytest

from swarm_controller.store import jetstream
from swarm_controller.store.access import Access
from swarm_wire import KeyRefused, MailRefused, agent_events, agent_mail, encode
from tests.support import ROOT
from tests.support.programs import PATIENCE_SECONDS, until
from tests.support.rig import WORKER


async def outcome(sending):
    try:
        await sending
    except MailRefused as refusal:
        return refusal.code
    return "accepted"


async def take(client, count):
    bodies = []
    for _ in range(count):
        message = await asyncio.wait_for(client.receive(), 30)
        bodies.append(message.body)
        await client.ack(message)
    return bodies


async def test_a_plain_program_sends_and_receives_and_unacked_mail_comes_again(swarm):
    await swarm.add("iris", "atlas")
    iris = await swarm.client("iris")
    first = await iris.send("atlas", "one", mode="queue")
    await iris.send("atlas", "two")
    assert (first.mode, first.recipient_state) == ("queue", "queued")
    async with swarm.connect("atlas") as atlas:
        message = await atlas.receive()
        assert (message.id, message.sender, message.hop) == (first.message_id, "iris", 1)
    async with swarm.connect("atlas") as atlas:
        assert await take(atlas, 1) == ["one"]
        await atlas.reject(await atlas.receive(), "not my job")
    (dead,) = await swarm.controller.dead_letters()
    assert (dead.sender, dead.text, dead.reason) == ("iris", "two", "not my job")
    assert await outcome(atlas.send("iris", "too late")) == "engine_shutdown"
    await swarm.drained("atlas")


async def test_a_client_carries_the_hop_and_the_origin_of_what_it_last_received(swarm):
    await swarm.add("iris", "atlas")
    await swarm.controller.set_limits(max_hops=2)
    iris, atlas = await swarm.client("iris"), await swarm.client("atlas")
    await iris.send("atlas", "one")
    await take(atlas, 1)
    await atlas.send("iris", "two")
    await take(iris, 1)
    assert await outcome(iris.send("atlas", "three")) == "max_hops_exceeded"
    await swarm.controller.send("iris", "from outside", guest=True)
    await take(iris, 1)
    assert await outcome(iris.send("atlas", "passed on")) == "forbidden"
    iris.start_chain()
    assert await outcome(iris.send("atlas", "new work")) == "accepted"
    refusals = await swarm.at_least(2, "refused", "iris")
    assert [event.code for event in refusals] == ["max_hops_exceeded", "forbidden"]


async def test_a_client_that_waits_for_mail_learns_that_it_was_removed(swarm):
    await swarm.add("iris")
    waiting = asyncio.create_task((await swarm.client("iris")).receive())
    await swarm.members.remove_agent("iris")
    with pytest.raises(KeyRefused):
        await asyncio.wait_for(waiting, PATIENCE_SECONDS)


async def test_a_key_delivers_once_and_is_for_one_message_and_one_sender(swarm):
    await swarm.add("iris", "atlas", "echo")
    iris, echo = await swarm.client("iris"), await swarm.client("echo")
    first, again = [await iris.send("atlas", "one", key="k") for _ in range(2)]
    assert (again.message_id, first.duplicate, again.duplicate) == (first.message_id, False, True)
    assert await outcome(iris.send("atlas", "other", key="k")) == "idempotency_conflict"
    assert await outcome(iris.send("atlsa", "mistyped", key="unspent")) == "unknown_session"
    assert await outcome(iris.send("echo", "mended", key="unspent")) == "accepted"
    assert not (await echo.send("atlas", "one", key="k")).duplicate
    assert (await swarm.status("atlas")).pending == 2


async def test_a_stopped_peer_gets_its_mail_on_restart_and_a_removed_one_is_refused(swarm):
    await swarm.add("iris")
    await swarm.add("atlas", command=WORKER)
    iris = await swarm.client("iris")
    await iris.send("atlas", "while you were out")
    await swarm.start("atlas")
    await swarm.drained("atlas")
    assert "while you were out" in swarm.turns("atlas")[0]["text"]
    await swarm.members.remove_agent("atlas")
    assert await outcome(iris.send("atlas", "anyone there?")) == "unknown_session"


async def test_a_link_that_is_cut_is_refused_and_one_that_is_made_works_at_once(swarm):
    await swarm.add("iris", "atlas")
    iris = await swarm.client("iris")
    await iris.send("atlas", "one")
    linked = swarm.dir.config.read_text()
    swarm.dir.config.write_text(linked + "peers = []\n")
    await swarm.members.apply()
    assert await outcome(iris.send("atlas", "two")) == "not_neighbor"
    swarm.dir.config.write_text(linked + 'peers = ["iris"]\n')
    await swarm.members.apply()
    await iris.send("atlas", "three")
    assert await take(await swarm.client("atlas"), 2) == ["one", "three"]


async def test_the_caps_are_exact_under_concurrent_senders_and_each_has_its_code(swarm):
    names = [f"sender-{n}" for n in range(5)]
    await swarm.add("atlas", *names)
    await swarm.controller.set_limits("atlas", max_pending=30)
    first, *others = [await swarm.client(name) for name in names]

    def burst(client):
        return [outcome(client.send("atlas", f"m{n}", key=f"k{n}")) for n in range(20)]

    alone = await asyncio.gather(*burst(first))
    assert Counter(alone) == {"accepted": 8, "inflight_full": 12}
    assert await outcome(first.send("atlas", "a window of its own", mode="note")) == "accepted"
    together = Counter(await asyncio.gather(*(one for other in others for one in burst(other))))
    assert together["accepted"] == 21
    assert together.keys() - {"inflight_full"} == {"accepted", "inbox_full"}
    assert await outcome(swarm.controller.send("atlas", "me too")) == "inbox_full"
    assert (await swarm.status("atlas")).pending == 30

    atlas = await swarm.client("atlas")
    await take(atlas, 30)
    await swarm.drained("atlas")
    refused = alone.index("inflight_full")
    receipt = await first.send("atlas", f"m{refused}", key=f"k{refused}")
    assert not receipt.duplicate
    assert await take(atlas, 1) == [f"m{refused}"]


async def test_the_operator_meets_only_the_inbox_cap_and_mail_counts_until_its_turn_ends(swarm):
    await swarm.worker("atlas")
    await swarm.controller.set_limits(max_pending=12)
    await swarm.hold("atlas")
    outcomes = [await outcome(swarm.controller.send("atlas", "hi")) for _ in range(12)]
    assert outcomes == ["accepted"] * 11 + ["inbox_full"]
    assert "atlas: inbox_full" in (await swarm.run("send", "atlas", "hi")).refusal()
    await swarm.add("iris")
    ran = await swarm.run("send", "atlas,iris", "hi", "--json")
    codes = {line["agent"]: line.get("code") for line in map(json.loads, ran.out.splitlines())}
    assert (ran.code, codes) == (1, {"atlas": "inbox_full", "iris": None})


async def test_lowering_the_caps_on_a_full_mailbox_loses_nothing_and_they_bind_later(rig):
    await rig.up()
    await rig.add("iris", "atlas", external=True)
    iris = await rig.client("iris")
    sent = [f"m{n}" for n in range(8)]
    for body in sent:
        await iris.send("atlas", body)
    ran = await rig.run("set-limits", "atlas", "--max-pending", 3, "--max-inflight-per-pair", 2)
    assert "holds more than its cap" in ran.err
    assert await outcome(iris.send("atlas", "over")) in ("inbox_full", "inflight_full")
    assert await take(await rig.client("atlas"), 8) == sent

    streams = (await rig.raw_controller()).jetstream()

    async def tight():
        config = (await streams.stream_info("MAIL_atlas")).config
        return (config.max_msgs, config.max_msgs_per_subject) == (3, 2)

    await until(tight)
    outcomes = [await outcome(iris.send("atlas", "more")) for _ in range(3)]
    assert outcomes == ["accepted", "accepted", "inflight_full"]


async def test_caps_that_go_up_and_down_under_load_never_drop_accepted_mail(swarm):
    await swarm.add("iris", "atlas")
    iris, accepted = await swarm.client("iris"), []

    async def keep_sending():
        while not changing.done():
            if await outcome(iris.send("atlas", "hi")) == "accepted":
                accepted.append(1)

    async def change(caps):
        for cap in caps * 8:
            await swarm.controller.set_limits("atlas", max_pending=cap, max_inflight_per_pair=cap)

    changing = asyncio.gather(change([0, 1]), change([2, 0, 500]))
    await asyncio.gather(changing, keep_sending(), keep_sending())
    assert len(accepted) > 8
    assert (await swarm.status("atlas")).pending == len(accepted)


async def test_only_one_controller_at_a_time_changes_a_mailbox(swarm):
    await swarm.add("atlas")
    await swarm.controller.set_limits("atlas", max_inflight_per_pair=9)  # Takes the first lease.
    streams = (await swarm.raw_controller()).jetstream()
    lease = await streams.publish("mailbox-lease.atlas", b"")
    tries = await (await swarm.raw_controller()).subscribe("mailbox-lease.atlas")
    changing = asyncio.create_task(swarm.controller.set_limits("atlas", max_pending=5))
    for _ in range(2):
        await tries.next_msg(10)
    assert (await streams.stream_info("MAIL_atlas")).config.max_msgs == 128
    await streams.delete_msg(lease.stream, lease.seq)
    await changing
    assert (await streams.stream_info("MAIL_atlas")).config.max_msgs == 5


async def test_a_mailbox_that_a_dead_controller_left_shut_is_shown_and_apply_opens_it(swarm):
    await swarm.add("atlas")
    streams = (await swarm.raw_controller()).jetstream()
    await streams.update_stream((await streams.stream_info("MAIL_atlas")).config, max_msg_size=1)
    assert "its mailbox is shut; run `apply`" in (await swarm.run("status")).out
    sending = asyncio.create_task(swarm.controller.send("atlas", "hi"))
    await swarm.members.apply()
    await sending
    assert (await swarm.status("atlas")).pending == 1


async def test_a_client_neither_acks_nor_repeats_mail_that_the_broker_lost_track_of(swarm):
    await swarm.add("iris", "atlas")
    iris = await swarm.client("iris")
    await iris.send("atlas", "open")
    async with swarm.connect("atlas") as atlas:
        assert (await atlas.receive()).body == "open"
        await (await swarm.raw_controller()).jetstream().delete_consumer("MAIL_atlas", "inbox")
        await swarm.members.apply()
        await swarm.restart_broker()
        await iris.send("atlas", "next")
        assert await take(atlas, 1) == ["next"]
    assert await take(await swarm.client("atlas"), 1) == ["open"]


async def test_an_ack_made_while_the_broker_is_away_takes_effect_when_it_is_back(swarm):
    await swarm.add("atlas")
    await swarm.controller.send("atlas", "hi")
    atlas = await swarm.client("atlas")
    message = await atlas.receive()
    await swarm.broker.kill()
    await atlas.ack(message)
    await swarm.restart_broker()
    await swarm.drained("atlas")


async def test_a_client_that_is_writing_when_the_broker_dies_still_comes_back(swarm):
    await swarm.add("atlas")
    await swarm.controller.send("atlas", "hi")
    atlas = await swarm.client("atlas")
    message = await atlas.receive()
    broker = psutil.Process(swarm.broker.pid)
    broker.suspend()
    await atlas.ack(message)
    await asyncio.sleep(0.1)  # It dies with this unread, and so resets the connection.
    broker.kill()

    async def keep_writing():
        while True:
            await atlas.ack(message)
            await asyncio.sleep(0)

    writers = [asyncio.create_task(keep_writing()) for _ in range(3)]
    await swarm.restart_broker()
    for writer in writers:
        writer.cancel()
    await swarm.controller.send("atlas", "again")
    assert await take(atlas, 1) == ["again"]


async def test_swarm_wide_limits_change_live_and_reach_agents_added_later(swarm):
    await swarm.add("iris", "atlas")
    iris = await swarm.client("iris")
    await swarm.run("set-limits", "--max-body-bytes", 5, "--max-inflight-per-pair", 0)

    async def too_long():
        return await outcome(iris.send("atlas", "123456")) == "invalid_body"

    await until(too_long)
    assert await outcome(swarm.controller.send("atlas", "123456")) == "invalid_body"
    await swarm.add("echo")
    assert [await outcome(iris.send("echo", "12345")) for _ in range(9)] == ["accepted"] * 9
    (limits,) = (await swarm.run("set-limits", "echo", "--json")).json
    assert (limits["max_body_bytes"], limits["max_hops"]) == (5, 32)

    await swarm.controller.set_limits(max_body_bytes=0)
    await swarm.controller.send("atlas", "x" * 500_000)
    assert await outcome(swarm.controller.send("atlas", "x" * 2**20)) == "invalid_body"


async def test_more_mail_than_an_agent_holds_at_once_arrives_whole_and_in_order(swarm):
    await swarm.add("iris", "atlas")
    await swarm.controller.set_limits(max_pending=0, max_inflight_per_pair=0)
    iris, sent = await swarm.client("iris"), [f"m{n}" for n in range(1200)]
    for body in sent:
        await iris.send("atlas", body)
    assert await take(await swarm.client("atlas"), len(sent)) == sent


async def test_mail_that_comes_to_a_resting_mailbox_is_held_and_not_delivered_again(swarm):
    await swarm.add("iris")
    iris, streams = await swarm.client("iris"), (await swarm.raw_controller()).jetstream()

    async def inbox():
        return await streams.consumer_info("MAIL_iris", agent_mail.CONSUMER)

    async def has_pulled():
        return (await inbox()).num_waiting

    receiving = asyncio.create_task(iris.receive())
    await until(has_pulled)
    await swarm.controller.send("iris", "hi")
    await receiving
    await asyncio.sleep(agent_mail.ACK_WAIT_SECONDS + 1)
    assert (await inbox()).delivered.consumer_seq == 1


async def test_mail_that_went_to_a_dead_process_still_comes_before_newer_mail(swarm):
    await swarm.add("iris", "atlas")
    iris, doomed = await swarm.client("iris"), await swarm.raw_agent("atlas")
    await iris.send("atlas", "older")
    await doomed.request("$JS.API.CONSUMER.MSG.NEXT.MAIL_atlas.inbox", b"1", old_style=True)
    await doomed.close()
    await iris.send("atlas", "newer")
    assert await take(await swarm.client("atlas"), 2) == ["older", "newer"]


async def test_no_mail_goes_to_the_pulls_of_an_earlier_connection(swarm):
    await swarm.add("iris", "atlas")
    iris = await swarm.client("iris")
    for _ in range(3):
        async with swarm.connect("atlas") as atlas:
            for body in ("one", "two"):
                await iris.send("atlas", body)
                assert await take(atlas, 1) == [body]
    info = await (await swarm.raw_controller()).jetstream().consumer_info("MAIL_atlas", "inbox")
    assert info.delivered.consumer_seq == 6


async def test_a_pull_that_outlives_its_connection_does_not_reorder_mail(swarm):
    """The broker keeps one that it took in just as the connection closed, and fills it in turn."""
    await swarm.add("iris")
    ghost = await swarm.raw_controller()
    nowhere = await ghost.subscribe(ghost.new_inbox())
    pull = encode({"batch": 256, "expires": 18 * 10**9})
    await ghost.publish(agent_mail.next_subject("iris"), pull, reply=nowhere.subject)
    for text in ("first", "second"):
        await swarm.controller.send("iris", text)
    await until(lambda: nowhere.pending_msgs == 2)
    assert await take(await swarm.client("iris"), 2) == ["first", "second"]


async def test_notes_that_fill_half_the_inbox_start_a_turn(swarm):
    await swarm.add("iris", command=WORKER)
    await swarm.controller.set_limits(max_pending=6)
    await swarm.start("iris")
    for text in "abc":
        await swarm.controller.send("iris", text, mode="note")
    await swarm.drained("iris")
    assert [turn["text"] for turn in swarm.turns("iris")] == ["a\n\nb\n\nc"]


async def test_two_agents_that_always_reply_stop_by_themselves_and_the_operator_sees_why(swarm):
    await swarm.add("iris", "atlas", command=WORKER, reply=True)
    async with swarm.connect("iris") as iris:
        await iris.send("atlas", "CHATTER")
    swarm.launch("iris", "atlas")
    await until(lambda: swarm.events("refused", code="max_hops_exceeded"), timeout=90)
    await swarm.drained("iris", "atlas")
    said = [turn["text"] for name in ("iris", "atlas") for turn in swarm.turns(name)]
    assert len(said) == len(set(said)) == 32
    assert "met max_hops (32) on its way to atlas" in (await swarm.run("status")).out
    assert "max_hops_exceeded" in (await swarm.run("logs", "iris")).out
    await swarm.controller.dismiss("iris")
    await swarm.shows("iris", notice=None)


async def test_a_reply_goes_to_each_agent_that_wrote_and_waits_for_room_through_a_crash(swarm):
    await swarm.add("iris", "echo", "noter")
    await swarm.add("atlas", command=WORKER, reply=True)
    await swarm.controller.set_limits("iris", max_pending=1)
    await swarm.controller.send("iris", "fills it")
    iris, echo, noter = [await swarm.client(name) for name in ("iris", "echo", "noter")]
    await noter.send("atlas", "aside", mode="note")
    await iris.send("atlas", "from iris")
    await echo.send("atlas", "from echo")
    agent = await swarm.start("atlas")
    (reply,) = await take(echo, 1)
    await swarm.at_least(1, "refused", code="inbox_full")
    await agent.kill()
    await swarm.start("atlas")
    assert await take(iris, 2) == ["fills it", reply]
    await swarm.drained("atlas", "iris", "echo", "noter")
    assert len(swarm.turns("atlas")) == 1


async def test_agents_mail_each_other_with_no_controller_anywhere(rig):
    await rig.members.add_agent("iris")
    await rig.members.add_agent("atlas", command=["cat"], reply=True)
    await rig.configure_broker()
    await rig.start_broker()
    await rig.members.apply()
    rig.launch("atlas")
    example = ROOT / "examples" / "delegate.py"
    key = rig.dir.agent_key("iris")
    program = rig.spawn(sys.executable, example, rig.dir.url(), "iris", key, "atlas", "ping")
    assert await program.ended() == 0
    assert 'atlas: <agent_message from="iris">\nping\n' in program.out


async def test_logs_filter_by_agent_and_age_and_follow_through_a_broker_restart(swarm):
    await swarm.worker("iris")
    await swarm.worker("atlas")
    await swarm.ask("atlas", "for atlas")
    following = swarm.background("logs", "iris", "--follow")
    await swarm.ask("iris", "before")
    await until(lambda: "handled" in following.out)
    await swarm.restart_broker()
    await swarm.ask("iris", "after")
    await until(lambda: following.out.count("handled") == 2)
    await until(lambda: following.out.count("accepted") == 2)
    assert await following.stop(signal.SIGINT) == 0
    assert "atlas" not in following.out
    assert following.out == (await swarm.run("logs", "iris", "--since", "1h")).out
    assert (await swarm.run("logs", "--since", "0s")).out == ""


@pytest.mark.parametrize("mode", ["shout", ""])
async def test_a_client_is_told_of_a_wrong_mode(swarm, mode):
    await swarm.add("iris", "atlas")
    iris = await swarm.client("iris")
    assert await outcome(iris.send("atlas", "hi", mode=mode)) == "invalid_arguments"


async def test_steady_mail_is_logged_whole_in_few_writes(swarm):
    await swarm.add("iris", "atlas")
    await swarm.controller.set_limits(max_pending=0, max_inflight_per_pair=0)
    iris, started = await swarm.client("iris"), time.monotonic()
    for number in range(1000):
        await iris.send("atlas", f"message {number}")
    events = await swarm.at_least(1000, "accepted")
    assert [event.text for event in events] == [f"message {number}" for number in range(1000)]
    async with Access.local(swarm.dir).connect() as link:
        writes = (await jetstream.stream_info(link, agent_events.STREAM)).state.messages
    # One for each 50 ms, and one for each full batch.
    assert writes <= (time.monotonic() - started) / 0.05 + 1000 / 200


async def test_the_answers_to_many_messages_can_be_collected_afterwards(swarm):
    await swarm.add("iris", command=["cat"])
    await swarm.start("iris")
    receipts = []
    for number in range(40):
        receipts.append(await swarm.controller.send("iris", f"job {number}"))
        await swarm.drained("iris")
    answers = [await swarm.answer("iris", receipt) for receipt in receipts]
    assert answers == [f"job {number}" for number in range(40)]


async def test_a_cap_can_be_lowered_after_the_broker_has_restarted(swarm):
    await swarm.add("iris")
    await swarm.restart_broker()
    await swarm.controller.set_limits("iris", max_pending=1)
    await swarm.controller.send("iris", "fills it")
    assert (await swarm.status("iris")).mailbox_full
