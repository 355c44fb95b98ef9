"""A model that looks like a slip of the keyboard."""

import asyncio
import os
import pty
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_wire.agent_inference import MODEL_ALIASES, likely_meant
from tests.support.rig import BIN

SLIPS = {
    "opsu": "opus",
    "Sonet": "sonnet",
    "sonett": "sonnet",
    "hiaku": "haiku",
    "opus5": "opus",
    "opsu[1m]": "opus[1m]",
    "claude-opsu-5": "claude-opus-5",
    "cluade-sonnet-5": "claude-sonnet-5",
}
REAL = [
    *MODEL_ALIASES,
    "opus[1m]",
    "opusplan",
    "claude-opus-5",
    "claude-3-5-haiku-latest",
    "claude-instant-1",
    "us.anthropic.claude-opus-5-v1:0",
    "gpt-5",
    "sonar",
    "stable-code",
    "Qwen/Qwen3-Coder",
]


@pytest.mark.parametrize("model", [*SLIPS, *REAL])
def test_a_slip_has_a_suggestion_and_a_real_id_has_none(model):
    assert likely_meant(model) == SLIPS.get(model)


@given(st.sampled_from(MODEL_ALIASES), st.integers(0, 3), st.sampled_from(["", "x", "7"]))
def test_any_one_wrong_missing_or_extra_letter_is_noticed(alias, at, letter):
    assert likely_meant(alias[:at] + letter + alias[at + 1 :]) == alias
    assert likely_meant(alias[:at] + (letter or "q") + alias[at:]) == alias


async def test_set_model_asks_about_a_slip_and_refuses_it_where_it_cannot_ask(swarm):
    async def model():
        return (await swarm.status("iris")).requested.model

    await swarm.add("iris")
    refusal = (await swarm.run("set-model", "iris", "opsu")).refusal()
    assert "did you mean opus? Add --yes" in refusal
    assert await model() is None
    for words in (["my-own-model"], ["sonet", "--yes"]):
        assert (await swarm.run("set-model", "iris", *words)).err == ""
        assert await model() == words[0]
    for typed, code, after in ((b"\n", 1, "sonet"), (b"y\n", 0, "opsu")):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        ran = await asyncio.to_thread(
            subprocess.run,
            [BIN / "swarm-controller", "set-model", "iris", "opsu"],
            env=swarm.environment,
            stdin=terminal,
            capture_output=True,
        )
        os.close(keyboard)
        os.close(terminal)
        assert b"did you mean opus?" in ran.stderr
        assert (ran.returncode, await model()) == (code, after)
