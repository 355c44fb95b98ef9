"""The folder of an ACP agent's conversation, which the agent itself can write."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from hive_agent.core.journal import Journal
from hive_agent.harness.acp.kept import Kept
from hive_agent.harness.codex.harness import CodexHarness
from swarm_wire.errors import Undecodable
from tests.support.claude_rig import put

SESSION = "sessions/2026/01/02/rollout-one.jsonl"


@pytest.fixture
def kept(tmp_path):
    async def end_process():
        """There is none."""

    (home := tmp_path / "home").mkdir()
    spec = SimpleNamespace(kind=CodexHarness.kind, home=home)
    with closing(Journal(":memory:")) as journal:
        yield Kept(spec, journal, CodexHarness.preset, "", end_process)


def files_in(folder):
    return {str(one.relative_to(folder)) for one in folder.rglob("*") if one.is_file()}


async def test_only_its_session_is_left_for_the_next_process(kept):
    await kept.adopt(b"whole\nhalf", json.dumps({"session": "one", "file": SESSION}))
    planted = ("hooks.json", "rules/all.rules", SESSION.replace("one", "other"))
    put(kept.folder, dict.fromkeys(planted, ""))
    kept.tidy()
    assert (files_in(kept.folder), kept.resumable) == ({SESSION}, "one")
    assert kept.read(0, 100) == b"whole\n"


@pytest.mark.parametrize("name", ["hooks.json", f"../../{SESSION}", f"{{}}/{SESSION}"])
async def test_a_memory_from_another_hive_can_name_no_file_but_a_sessions(kept, tmp_path, name):
    with pytest.raises(Undecodable):
        await kept.adopt(
            b"planted\n", json.dumps({"session": "one", "file": name.format(tmp_path)})
        )
    assert files_in(tmp_path) == set()
