"""`backup` and `restore`."""

import gzip
import json
import shutil
import stat
from datetime import UTC, datetime, timedelta

import pytest

from swarm_controller import Membership, SwarmInUse
from swarm_controller.broker.keyring import public_keys
from swarm_controller.members.backups import replaying
from swarm_controller.store import jetstream
from swarm_host.config.loading import load_config
from swarm_wire import SwarmError, keys
from tests.support.programs import until
from tests.support.rig import WORKER, Rig


def today():
    return str(datetime.now(UTC).date())


@pytest.fixture
async def elsewhere(tmp_path, model):
    (tmp_path / "elsewhere").mkdir()
    rig = Rig(tmp_path / "elsewhere", model)
    yield rig
    await rig.close()


async def holdings(swarm):
    """All that a backup must bring back, as an operator sees it."""
    controller = swarm.controller
    return {
        "history": [(one.at, one.inference) for one in await controller.history("iris")],
        "limits": [await controller.limits(name) for name in ("iris", "atlas", None)],
        "schedules": await controller.schedules(),
        "spend": await controller.spend(),
        "pending": [status.pending for status in await controller.status()],
        "dead": [(one.at, one.text, one.reason) for one in await controller.dead_letters()],
        "events": [entry async for entry in controller.logs()],
    }


async def test_a_backup_brings_a_whole_swarm_back_on_a_new_machine(swarm, elsewhere):
    controller = swarm.controller
    await controller.set_budget("@all", 7)
    worker = await swarm.worker("iris", tags=["builders"])
    await swarm.add("atlas", external=True)
    for model in ("haiku", "sonnet", "opus"):
        await controller.set_model("iris", model)
    await controller.add_schedule("iris", "tidy up", cron="0 0 29 2 *")
    await swarm.forge("agent-progress.atlas", {"spend": {today(): {"opus": 1.5}}})
    await controller.send("iris", "POISON")
    await until(controller.dead_letters)
    await worker.stop()
    await controller.pause("iris", "moving house")
    async with swarm.connect("atlas") as atlas:
        for number in range(3):
            await atlas.send("iris", f"letter {number}")
    await controller.set_limits("iris", max_pending=1)  # It holds more than that.
    await swarm.at_least(4, "accepted")
    before, file = await holdings(swarm), swarm.root / "swarm.backup"

    ran = await swarm.run("backup", file, "--keys")
    assert "holds secret keys" in ran.out
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    done = (await elsewhere.run("restore", file, "--json", "--nats-server", swarm.nats_server)).json
    assert (done["keys"], done["messages"]["mail"], done["warnings"]) == (True, 3, [])
    assert elsewhere.dir.config.read_text() == swarm.dir.config.read_text()
    assert elsewhere.dir.agent_key("atlas").read_text() == swarm.dir.agent_key("atlas").read_text()

    await elsewhere.open_swarm()
    assert await holdings(elsewhere) == before
    again = await elsewhere.members.restore(file, overwrite=True)
    assert set(again.messages.values()) == {0}
    assert [e async for e in elsewhere.controller.logs(since=timedelta(0))] == []
    await elsewhere.start("iris")
    await elsewhere.shows("iris", turn_state="paused", model="opus", budget_usd=7)
    await elsewhere.controller.resume("iris")
    await elsewhere.drained("iris")
    (turn,) = elsewhere.turns("iris")
    assert turn["text"].count('from="atlas"') == 3
    assert turn["text"].index("letter 0") < turn["text"].index("letter 2")


async def test_running_agents_take_up_restored_settings_and_nothing_since_is_lost(swarm):
    await swarm.worker("iris")
    await swarm.add("atlas", external=True)
    await swarm.controller.set_model("iris", "haiku")
    await swarm.controller.pause("iris")
    await swarm.controller.send("iris", "handled since")
    await swarm.controller.send("atlas", "still waiting")
    await swarm.forge("agent-progress.atlas", {"spend": {today(): {"opus": 1}}})
    file = swarm.root / "swarm.backup"
    assert "holds no keys" in (await swarm.run("backup", file)).out
    assert b"SU" + swarm.dir.controller_key.read_bytes()[2:20] not in gzip.decompress(
        file.read_bytes()
    )

    await swarm.controller.resume("iris")
    await swarm.drained("iris")
    await swarm.controller.set_model("iris", "opus")
    await swarm.controller.set_budget("atlas", 1)
    await swarm.controller.send("atlas", "came later")
    await swarm.forge("agent-progress.atlas", {"spend": {today(): {"opus": 3}}})
    await swarm.add("juno", external=True)
    await swarm.controller.send("juno", "kept")
    await swarm.members.rotate_key("atlas")
    await swarm.shows("iris", model="opus")

    assert "--yes" in (await swarm.run("restore", file)).refusal()
    assert "juno has left swarm.toml with 1 unread" in (await swarm.run("restore", file, "-y")).err
    await swarm.shows("iris", model="haiku", turn_state="paused")
    assert "juno" in swarm.dir.config_before_restore.read_text()
    atlas = await swarm.status("atlas")
    assert (atlas.pending, atlas.spend_today_usd, atlas.requested_budget_usd) == (2, 3, 25)
    history = [one.inference["model"] for one in await swarm.controller.history("iris")]
    assert history == ["haiku", "opus", "haiku"]
    await swarm.controller.resume("iris")
    await swarm.drained("iris")
    assert len(swarm.turns("iris")) == 1


async def test_an_agent_never_takes_a_restored_history_for_its_settings(swarm, monkeypatch):
    await swarm.add("iris", command=WORKER)
    await swarm.controller.set_budget("iris", 100)
    await swarm.controller.pause("iris")
    await swarm.forge("agent-progress.iris", {"spend": {today(): {"opus": 2}}})
    await swarm.members.backup(file := swarm.root / "swarm.backup")
    await swarm.members.remove_agent("iris")
    await swarm.worker("iris")
    await swarm.controller.pause("iris")
    await swarm.controller.send("iris", "not yet")
    real, looked = replaying.store, []

    async def store_and_let_it_look(link, subject, data, headers):
        ack = await real(link, subject, data, headers)
        if "Hive-Superseded" in headers:
            await replaying._tell(link, "iris")
            stale = "limits: its settings are being restored"
            looked.append(await swarm.shows("iris", settings_stale=stale, turn_state="paused"))
        return ack

    monkeypatch.setattr(replaying, "store", store_and_let_it_look)
    await swarm.members.restore(file, overwrite=True)
    assert looked
    await swarm.shows("iris", budget_usd=100, settings_stale=None, spend_today_usd=2)
    assert swarm.turns("iris") == []


async def test_without_keys_it_makes_new_ones_and_keeps_this_machines_broker(swarm, elsewhere):
    await swarm.add("iris", external=True)
    await swarm.members.backup(file := swarm.root / "swarm.backup")
    elsewhere.dir.root.mkdir()
    elsewhere.dir.config.write_text('[broker]\nsync_interval = "1s"\n')
    await elsewhere.open_swarm()
    (warning,) = (await elsewhere.members.restore(file)).warnings
    assert "keys are new" in warning
    assert "keys/agents/iris.key" in warning
    assert 'sync_interval = "1s"' in elsewhere.dir.config.read_text()
    await elsewhere.client("iris")

    config = elsewhere.dir.config.read_text() + "[agents.juno]\n"
    elsewhere.dir.config.write_text(config)
    with pytest.raises(SwarmInUse):
        await elsewhere.members.restore(file, keep_members=True)
    await elsewhere.members.restore(file, overwrite=True, keep_members=True)
    assert elsewhere.dir.config.read_text() == config


async def test_a_file_that_is_damaged_newer_or_hostile_is_refused_and_changes_nothing(swarm):
    await swarm.add("iris", external=True)
    await swarm.controller.send("iris", "hi")
    await swarm.members.backup(file := swarm.root / "swarm.backup")
    good = file.read_bytes()
    start, config, *rest = gzip.decompress(good).splitlines(keepends=True)

    def having(**record):
        return gzip.compress(b"".join([start, config, json.dumps(record).encode(), b"\n", *rest]))

    mail = {
        "type": "message",
        "part": "mail",
        "agent": "iris",
        "at": f"{today()}T00:00:00Z",
        "data": "",
    }
    for content, says in [
        (b"", "not a whole backup"),
        (b"version = 1", "is not a backup"),
        (good[:-9], "is damaged"),
        (good[:-8] + bytes(8), "is damaged"),
        (gzip.compress(b"".join([start, config])), "not a whole backup"),
        (gzip.compress(b"".join([start, *rest])), "holds no swarm.toml"),
        (gzip.compress(b'{"version":99,"type":"anything"}\n'), "format version 99"),
        (having(type="file", path="keys/../../escaped", text="x"), "cannot hold a file"),
        (having(**mail, subject_end="a.b 0\r\nPUB x"), "subject"),
        (having(**mail | {"agent": "*"}, subject_end="a.mail"), "no agent's name"),
    ]:
        file.write_bytes(content)
        with pytest.raises(SwarmError, match=says):
            await Membership(swarm.root / "new").restore(file)
        assert not (swarm.root / "new").exists()

    assert "is no backup" in (await swarm.run("backup", swarm.dir.config)).refusal()
    file.write_bytes(good)
    await swarm.broker.kill()
    assert "cannot reach" in (await swarm.run("backup", file)).refusal()
    assert file.read_bytes() == good


async def test_a_restore_does_not_bring_back_a_key_that_was_rotated(swarm):
    def public():
        return keys.public_key(keys.new_seed())

    def enrolled():
        return public_keys(swarm.dir, load_config(swarm.dir.config)).agents

    await swarm.add("iris", "juno", "gone", external=True)
    await swarm.add("atlas", public_key=public())
    await swarm.members.backup(file := swarm.root / "swarm.backup", keys=True)
    await swarm.members.rotate_key("iris")
    for name in ("juno", "atlas"):
        await swarm.members.rotate_key(name, public_key=public())
    await swarm.members.remove_agent("gone")
    rotated = enrolled()
    warnings = str((await swarm.members.restore(file, overwrite=True)).warnings)
    assert enrolled().items() > rotated.items()
    assert not swarm.dir.agent_key("juno").exists()
    assert "left as they are: keys/agents/iris.key" in warnings
    assert "old keys again: gone" in warnings


async def test_on_a_new_broker_an_agent_drops_what_was_set_after_the_backup(swarm):
    await swarm.worker("iris")
    await swarm.members.backup(file := swarm.root / "swarm.backup")
    await swarm.controller.set_model("iris", "opus")
    await swarm.controller.pause("iris")
    await swarm.shows("iris", model="opus", turn_state="paused")
    await swarm.broker.kill()
    shutil.rmtree(swarm.dir.broker / "data")
    await swarm.start_broker()
    await swarm.members.restore(file, overwrite=True)
    await swarm.shows("iris", model="sonnet", turn_state="idle", settings_stale=None)


async def test_it_mends_a_damaged_directory_and_says_when_it_could_not_finish(swarm):
    await swarm.add("iris", external=True)
    for _ in range(128):
        await swarm.controller.send("iris", "x" * 32_500)
    await swarm.members.backup(file := swarm.root / "swarm.backup", keys=True)
    await swarm.members.remove_agent("iris", drop_mail=True)
    swarm.dir.config.write_text("[broker]\nmax_storage_mb = 4\n")
    with pytest.raises(SwarmError, match=r"not finished: .*storage is full.* restore again"):
        await swarm.members.restore(file)

    swarm.dir.config.write_text("[agents.")
    shutil.rmtree(swarm.dir.keys)
    with pytest.raises(SwarmInUse, match="not valid TOML"):
        await swarm.members.restore(file)
    await swarm.members.restore(file, overwrite=True)
    assert swarm.dir.config_before_restore.read_text() == "[agents."
    assert (await swarm.status("iris")).pending == 128

    await swarm.broker.kill()
    swarm.dir.config.write_text("[agents.juno]\n")
    with pytest.raises(SwarmError, match="not a nats-server"):
        await swarm.members.restore(file, overwrite=True, nats_server="/no/such")
    assert swarm.dir.config.read_text() == "[agents.juno]\n"


async def test_a_backup_does_not_chase_what_is_written_while_it_runs(swarm, monkeypatch):
    await swarm.add("iris")
    for number in range(3):
        await swarm.controller.send("iris", str(number))
        await swarm.controller.set_model("iris", f"model-{number}")
    await swarm.forge("agent-answer.iris", {"turn": "first"})
    get, written = jetstream.get, []

    async def get_after_a_write(link, stream, **which):
        if subject := which.get("next_by_subj"):
            written.append(subject)
            assert len(written) < 40
            to_mailbox = subject.replace(">", f"operator.mail.m{len(written)}")
            await swarm.forge(to_mailbox.replace("*", "iris"), {})
        return await get(link, stream, **which)

    monkeypatch.setattr(jetstream, "get", get_after_a_write)
    saved = (await swarm.members.backup(swarm.root / "backup")).messages
    assert (saved["mail"], saved["inference"], saved["answers"]) == (3, 3, 1)
