"""What an earlier release stored opens whole. tests/fixtures has a folder for each version."""

import shutil
import sqlite3
import tarfile
from contextlib import closing

import pytest

from hive_agent.core import migrations
from swarm_controller.members.backups import archive
from swarm_host.config import schema
from swarm_host.config.loading import load_config
from swarm_wire.agent_progress import Progress
from swarm_wire.codec import decode
from tests.support import ROOT

VERSIONS = sorted((ROOT / "tests" / "fixtures").glob("v[0-9]*"))

each_version = pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)


async def is_all_there(rig):
    controller = rig.controller
    assert [one.inference["model"] for one in await controller.history("iris")] == [
        "opus",
        "sonnet",
    ]
    assert (await controller.limits()).budget_usd == 9
    assert (await controller.limits("iris")).pause_reason == "for the fixture"
    assert [(one.name, one.schedule.text) for one in await controller.schedules()] == [
        ("leap-day", "tidy up")
    ]
    assert [(one.text, one.reason) for one in await controller.dead_letters()] == [
        ("a letter that failed", "no good")
    ]
    # `spend` and `logs` look back only so far, and the fixture grows older.
    progress = (
        await (await rig.raw_controller())
        .jsm()
        .get_last_msg("AGENT_PROGRESS", "agent-progress.iris")
    )
    assert [sum(day.values()) for day in decode(progress.data, Progress).spend.values()] == [0.25]
    await rig.start("iris")
    await rig.shows("iris", turn_state="paused", model="sonnet", effort="low", budget_usd=9)
    await controller.resume("iris")
    await rig.drained("iris")
    assert (
        '<agent_message from="atlas">\na letter that waits' in rig.model.requests[-1].conversation
    )


def test_there_is_a_fixture_of_each_current_version():
    newest = VERSIONS[-1]
    assert load_config(newest / "swarm.toml").version == schema.VERSION
    assert next(archive.records(newest / "swarm.backup")).version == archive.VERSION
    with closing(sqlite3.connect(f"file:{newest}/journal.sqlite?immutable=1", uri=True)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (len(migrations.MIGRATIONS),)


@each_version
async def test_a_swarms_directory_opens_and_its_agent_goes_on_where_it_was(rig, stored):
    (state := rig.dir.harness_dir("iris") / "state").mkdir(parents=True)
    shutil.copy(stored / "swarm.toml", rig.dir.config)
    shutil.copy(stored / "journal.sqlite", state)
    with tarfile.open(stored / "broker-data.tar.gz") as data:
        data.extractall(rig.dir.broker, filter="data")
    await rig.open_swarm()
    await is_all_there(rig)
    assert "remember the tide" in rig.model.requests[-1].conversation
    assert "You write Rust." in rig.model.requests[-1].system


@each_version
async def test_a_backup_is_restored(rig, stored):
    await rig.members.restore(stored / "swarm.backup", nats_server=rig.nats_server)
    await rig.open_swarm()
    said = [event.text for event in (await rig.controller.transcript("iris")).events]
    assert "the tide is high" in said
    await is_all_there(rig)
    has_memories = next(archive.records(stored / "swarm.backup")).version > 1
    assert ("remember the tide" in rig.model.requests[-1].conversation) == has_memories


async def test_a_backups_tasks_are_restored_with_their_work(rig):
    file = ROOT / "tests/fixtures/v2/tasks.backup"
    restored = await rig.members.restore(file, nats_server=rig.nats_server)
    await rig.open_swarm()
    kept, later = await rig.controller.tasks.list()
    assert (kept.title, kept.state, kept.agent, kept.budget_usd) == (
        "Keep the work",
        "review",
        "w1",
        5,
    )
    assert (later.state, later.after) == ("waiting", [kept.id])
    assert (bool(kept.work), restored.messages["task_work"]) == (True, 1)
