"""What each key can and cannot do, tried with bare nats-py on the test's own broker."""

import asyncio
import json
import stat
from pathlib import Path

import nats
import pytest

from swarm_controller.broker.binary import version_in, version_of
from swarm_wire import agent_answer, agent_inference, agent_mail, agent_state, keys, swarm_directory
from tests.support.programs import PATIENCE_SECONDS, until
from tests.support.rig import WORKER

MAIL = b'{"id":"m1","body":"forged","mode":"steer","hop":0,"origin":"owner"}'
HEADER = b'{"agent":"atlas","turn_state":"thinking"}'


async def denied(connection, subject, payload=b""):
    await connection.publish(subject, payload)
    return await was_told(connection, f'publish to "{subject}"')


async def was_told(connection, violation):
    await connection.request(swarm_directory.direct_get_subject())  # Errors come back before this.
    return any(violation.lower() in error for error in connection.denied)


async def contents(hub):
    streams = await hub.jetstream().streams_info()
    return {stream.config.name: stream.state.last_seq for stream in streams}


async def settle(*connections):
    """A round trip through JetStream, behind whatever the connections sent before."""
    for _ in range(5):
        for connection in connections:
            await connection.request(swarm_directory.direct_get_subject())


# What comes before the stream's name in an ack's subject, by the server's `js_ack_fc_v2`.
ACK_PREFIXES = {"old_acks": "$JS.ACK", "new_acks": "$JS.ACK._.LNj1UmbN"}
under_both_forms_of_ack = pytest.mark.parametrize("acks", ACK_PREFIXES)


@pytest.fixture
def acks():
    return None


@pytest.fixture
async def swarm(rig, acks):
    has_flag = version_in(await version_of(Path(rig.nats_server))) >= (2, 14)
    if acks == "new_acks" and not has_flag:
        pytest.skip("this server has only the old form")
    flag = f"feature_flags {{ js_ack_fc_v2: {json.dumps(acks == 'new_acks')} }}\n"
    await rig.open_swarm(flag if acks and has_flag else "")
    return rig


@pytest.fixture
async def pair(swarm):
    await swarm.add("iris", "atlas")
    await swarm.controller.set_model("iris", "opus")
    await swarm.controller.set_model("atlas", "haiku")
    return swarm


FORBIDDEN = [
    agent_inference.direct_get_subject("atlas"),
    agent_inference.direct_get_subject("*"),
    f"$JS.API.DIRECT.GET.{agent_inference.STREAM}",
    f"$JS.API.STREAM.MSG.GET.{agent_inference.STREAM}",
    f"$JS.API.CONSUMER.CREATE.{agent_inference.STREAM}",
    "$JS.API.DIRECT.GET.KV_agent-control.$KV.agent-control.atlas",
    "$KV.agent-inference.iris",
    "$KV.agent-inference.atlas",
    "$KV.agent-control.iris",
    "$KV.agent-schedules.iris",
    "$JS.API.DIRECT.GET.KV_agent-schedules.$KV.agent-schedules.atlas",
    "$JS.API.DIRECT.GET.AGENT_PROGRESS.agent-progress.atlas",
    "agent-progress.atlas",
    *(f"$JS.API.DIRECT.GET.{stream}" for stream in ("AGENT_MEMORY", "AGENT_TRANSCRIPT")),
    "$JS.API.DIRECT.GET.AGENT_MEMORY.agent-memory.atlas.claude.head",
    "$JS.API.DIRECT.GET.AGENT_MEMORY.agent-memory.*.claude.head",
    "$JS.API.DIRECT.GET.AGENT_TRANSCRIPT.agent-transcript.atlas",
    "$JS.API.DIRECT.GET.KV_agent-role.$KV.agent-role.atlas",
    "$JS.API.STREAM.PURGE.AGENT_TRANSCRIPT",
    "$KV.agent-role.iris",
    "agent-memory.atlas.claude.head",
    "agent-transcript.atlas",
    "agent-subagents.atlas",
    "agent-terminal.atlas.1",
    "$KV.swarm-directory.agents",
    "agent-state.atlas",
    "stored-state.atlas",
    "agent-answer.atlas",
    "agent-events.atlas",
    "agent-dead.atlas",
    "agent-signal.atlas",
    "agent-mail.atlas.operator.mail.m1",
    "agent-mail.atlas.operator.mail",
    "agent-mail.iris.atlas.mail",
    "agent-mail.iris.iris.mail",
    "agent-mail.atlas.iris.another-window",
    agent_mail.next_subject("atlas"),
    *(f"{prefix}.MAIL_atlas.inbox.1.1.1.1.0" for prefix in ACK_PREFIXES.values()),
    "$JS.ACK.MAIL_atlas.inbox.MAIL_iris.inbox.1.1.0",
    "$JS.API.STREAM.DELETE.MAIL_atlas",
    "$JS.API.STREAM.PURGE.MAIL_atlas",
    "audit.log",
    *(f"$JS.API.STREAM.{verb}.AUDIT" for verb in ("PURGE", "DELETE", "MSG.DELETE", "MSG.GET")),
    "agent-turns.atlas",
    "$KV.swarm-pools.0123456789ab",
    "$KV.swarm-rollouts.open",
]


@under_both_forms_of_ack
async def test_an_agent_reads_its_own_settings_and_is_denied_all_that_is_not_its_own(pair):
    iris, hub = await pair.raw_agent("iris"), await pair.raw_controller()
    own = await iris.request(agent_inference.direct_get_subject("iris"))
    assert own.data == b'{"model":"opus"}'
    before = await contents(hub)
    for subject in FORBIDDEN:
        assert await denied(iris, subject, MAIL), subject
    for subject in (">", "agent-mail.>", "$KV.>", "_INBOX.>", "agent-signal.atlas"):
        await iris.subscribe(subject)
        assert await was_told(iris, f'subscription to "{subject}"'), subject
    assert await contents(hub) == before


async def test_a_rollup_cannot_wipe_a_stream_that_agents_share(pair):
    iris, atlas = await pair.raw_agent("iris"), await pair.raw_agent("atlas")
    for subject in ("agent-transcript.{}", "agent-memory.{}.claude.head"):
        await atlas.request(subject.format("atlas"), b"{}")
        reply = await iris.request(subject.format("iris"), b"{}", headers={"Nats-Rollup": "all"})
        assert b"rollup not permitted" in reply.data


async def test_the_body_of_a_direct_get_cannot_name_another_key(pair):
    iris = await pair.raw_agent("iris")
    theirs = agent_inference.key_subject("atlas")
    for body in ({"last_by_subj": theirs}, {"seq": 2}, {"multi_last": [theirs]}):
        reply = await iris.request(
            agent_inference.direct_get_subject("iris"), json.dumps(body).encode()
        )
        assert b"haiku" not in reply.data


@under_both_forms_of_ack
async def test_pointing_a_reply_subject_at_settings_headers_or_mail_changes_nothing(pair):
    iris, hub = await pair.raw_agent("iris"), await pair.raw_controller()
    # So that the replies carry bytes of the agent's own choosing.
    await iris.request("agent-state.iris", HEADER)
    await iris.request("agent-answer.iris", MAIL)
    await pair.controller.send("iris", "to be pulled")
    await until(lambda: pair.events("accepted"))
    before = await contents(hub)
    for target in FORBIDDEN:
        for subject, payload in [
            (agent_inference.direct_get_subject("iris"), b""),
            (agent_state.direct_get_subject("iris"), b""),
            (agent_answer.direct_get_subject("iris"), b""),
            (agent_mail.info_subject("iris"), b""),
            (agent_mail.next_subject("iris"), b'{"batch":1,"no_wait":true}'),
            *((f"{one}.MAIL_iris.inbox.1.1.1.1.0", b"-NAK") for one in ACK_PREFIXES.values()),
        ]:
            await iris.publish(subject, payload, reply=target)
    await settle(iris)
    assert await contents(hub) == before
    assert (await pair.controller.get("atlas")).inference.model == "haiku"


@under_both_forms_of_ack
async def test_an_agent_acks_its_own_mail_and_can_neither_ack_nor_draw_out_anothers(swarm, acks):
    await swarm.add("iris", "atlas")
    iris, atlas = await swarm.raw_agent("iris"), await swarm.raw_agent("atlas")
    overheard = await iris.subscribe("_INBOX.iris.spy")
    await swarm.controller.send("atlas", "secret")
    inbox = await atlas.subscribe("_INBOX.atlas.mail")
    await atlas.publish(agent_mail.next_subject("atlas"), b"1", reply=inbox.subject)
    mail = await inbox.next_msg(PATIENCE_SECONDS)
    assert mail.reply.startswith(f"{ACK_PREFIXES[acks]}.MAIL_atlas.inbox.")
    await swarm.controller.send("atlas", "another secret")

    numbers = mail.reply.partition(".inbox.")[2]
    its_own_name_further_on = "$JS.ACK.MAIL_atlas.inbox.MAIL_iris.inbox.1.1.0"
    for prefix in (*ACK_PREFIXES.values(), "$JS.ACK.*.*", "$JS.ACK.MAIL_iris.inbox"):
        for subject in (f"{prefix}.MAIL_atlas.inbox.{numbers}", its_own_name_further_on):
            for word in (b"+NXT", b"+ACK", b"+TERM"):
                await iris.publish(subject, word, reply=overheard.subject)
    await settle(iris)
    while overheard.pending_msgs:
        assert b"secret" not in (await overheard.next_msg()).data
    assert (await swarm.status("atlas")).pending == 2

    await atlas.publish(mail.reply, b"-NAK")
    await atlas.flush()
    await atlas.close()
    await swarm.start("atlas", "--", *WORKER)
    assert (await swarm.ask("atlas", "more")).endswith("more")
    await swarm.drained("atlas")
    taken = await swarm.at_least(3, "taken")
    assert [event.text for event in taken] == ["secret", "another secret", "more"]


@pytest.mark.parametrize("prefix", ACK_PREFIXES.values())
def test_the_numbers_of_an_ack_are_found_in_both_forms(prefix):
    subject = f"{prefix}.MAIL_iris.inbox.2.30.41.1700000000000000000.5"
    assert agent_mail.ack_numbers(subject) == (30, 41, 1700000000000000000)
    if "._." in prefix:
        assert agent_mail.ack_numbers(f"{subject}.later") == agent_mail.ack_numbers(subject)


async def test_a_header_is_shown_under_the_name_in_its_subject(pair):
    await (await pair.raw_agent("iris")).request("agent-state.iris", HEADER)
    states = {s.header.agent: s.header.turn_state for s in await pair.controller.status()}
    assert states == {"iris": "thinking", "atlas": "offline"}


@pytest.mark.parametrize(
    "credentials", [{}, {"nkeys_seed_str": keys.new_seed()}], ids=["no", "new"]
)
async def test_no_key_no_connection(swarm, credentials):
    async def quiet(_):
        pass

    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        await nats.connect(swarm.dir.url(), allow_reconnect=False, error_cb=quiet, **credentials)


async def test_a_removed_agent_is_cut_off_at_once_and_for_good(pair, tmp_path):
    copy = tmp_path / "copied.key"
    copy.write_text(pair.dir.agent_key("iris").read_text())
    iris, atlas = await pair.raw_agent("iris"), await pair.raw_agent("atlas")
    await pair.members.remove_agent("iris")
    await until(lambda: iris.is_closed)
    assert atlas.is_connected
    await pair.add("iris")
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        await pair.raw(copy)
    assert (await pair.controller.get("iris")).inference.model is None


async def test_an_observer_can_only_observe(swarm):
    await swarm.worker("iris")
    await swarm.controller.set_model("iris", "opus")
    key = (await swarm.run("add-observer", "wall", "--json")).json["key_file"]
    other = await swarm.raw((await swarm.members.add_observer("desk")).key_file)
    wall, hub = await swarm.raw(key), await swarm.raw_controller()
    headers, seen_by_other = (
        await wall.subscribe("agent-state.*"),
        await other.subscribe("agent-state.*"),
    )
    await settle(wall, other)

    await swarm.controller.set_model("iris", "haiku")
    while json.loads((header := await headers.next_msg(30)).data)["model"] != "haiku":
        pass
    assert header.subject == "agent-state.iris"
    assert b"haiku" in (await wall.request(agent_state.direct_get_subject("iris"))).data
    assert b"iris" in (await wall.request(swarm_directory.direct_get_subject())).data

    before = await contents(hub)
    mine = [agent_inference.direct_get_subject("iris"), agent_answer.direct_get_subject("iris")]
    for subject in [*FORBIDDEN, *mine, "agent-state.iris"]:
        assert await denied(wall, subject, MAIL), subject
        await wall.publish(agent_state.direct_get_subject("iris"), reply="agent-state.atlas")
    await settle(wall, other)
    assert await contents(hub) | {"AGENT_STATE": 0} == before | {"AGENT_STATE": 0}
    while seen_by_other.pending_msgs:
        assert (await seen_by_other.next_msg()).subject == "agent-state.iris"

    await swarm.run("remove-observer", "wall")
    await until(lambda: wall.is_closed)


async def test_the_broker_itself_keeps_strangers_from_each_others_mail_and_answers(swarm):
    await swarm.add("left", peers=["middle"])
    await swarm.add("middle", "open")
    await swarm.add("right", peers=["middle", "left"])
    left, middle, right, anyone = [
        await swarm.raw_agent(name) for name in ("left", "middle", "right", "open")
    ]
    await left.request("agent-answer.left", b"secret")
    await anyone.request("agent-answer.open", MAIL)

    assert b'"seq"' in (await middle.request("agent-mail.left.middle.mail", MAIL)).data
    assert (await middle.request(agent_answer.direct_get_subject("left"))).data == b"secret"
    assert await denied(left, "agent-mail.open.left.mail", MAIL)
    for name, stranger in (("right", right), ("open", anyone)):
        assert await denied(stranger, f"agent-mail.left.{name}.mail", MAIL)
        assert await denied(stranger, agent_answer.direct_get_subject("left"))
    assert await denied(anyone, "$JS.API.DIRECT.GET.ANSWER_left.agent-answer.*")
    with pytest.raises((nats.errors.NoRespondersError, asyncio.TimeoutError)):
        await anyone.request(agent_answer.direct_get_subject("*"))
    await anyone.publish(agent_answer.direct_get_subject("open"), reply="agent-mail.left.open.mail")
    await settle(anyone)
    assert (await swarm.status("left")).pending == 1


async def test_keys_are_private_and_the_brokers_config_holds_none(pair):
    config = (await pair.run("broker-config")).out
    files = list(pair.dir.keys.rglob("*.key"))
    assert len(files) == 4
    for file in files:
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert file.read_text().strip() not in config
    assert 'listen: "127.0.0.1:' in config
    assert '"sync_interval": "always"' in config
