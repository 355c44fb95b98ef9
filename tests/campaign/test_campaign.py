"""`./run campaign`: faults by the thousand, in parts, each on a swarm of its own."""

import shutil
from pathlib import Path

import pytest

from tests.campaign import checker
from tests.campaign.plants import PLANTS
from tests.campaign.stage import Stage

pytestmark = pytest.mark.timeout(1200)

_MOST_IN_A_PART = 500
_FOR_A_PLANT = 300


def pytest_generate_tests(metafunc):
    if "part" in metafunc.fixturenames:
        faults = metafunc.config.option.faults
        pairs = -(-faults // (2 * _MOST_IN_A_PART))
        parts = [(part, (1, 3)[part % 2], -(-faults // (2 * pairs))) for part in range(2 * pairs)]
        names = [f"part {part} on {brokers}" for part, brokers, _ in parts]
        metafunc.parametrize(("part", "brokers", "count"), parts, ids=names)


async def played(rig, seed, count, plant=""):
    """Returns where the history is."""
    path = rig.root / "history.jsonl"
    async with Stage(rig, plant) as stage:
        try:
            await stage.play(seed, count)
        finally:
            stage.history.save(path)
    return path


async def test_no_promise_is_broken(rig, pytestconfig, record_property, part, count):
    seed, keep = f"{pytestconfig.option.seed}-{part}", pytestconfig.option.keep or rig.root
    kept = Path(keep) / f"{seed}-{count}.jsonl"
    history = kept if kept.exists() else await played(rig, seed, count)
    record = checker.Record(history)
    assert checker.violations(record) == [], f"see {history}, and the logs beside it"
    record_property("tally", tally := checker.tally(record))
    assert tally["faults"] == count
    assert all(tally[work] for work in ("messages", "model calls", "settings", "tasks"))
    kept.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(history, kept)


@pytest.mark.parametrize("brokers", [1])
@pytest.mark.parametrize("kind", PLANTS)
async def test_a_planted_bug_is_caught(rig, pytestconfig, kind):
    history = await played(rig, pytestconfig.option.seed, _FOR_A_PLANT, kind)
    assert kind in dict(checker.violations(checker.Record(history)))
