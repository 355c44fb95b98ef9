"""Editing a key."""

import json

from hypothesis import given
from hypothesis import strategies as st

from swarm_controller.store.buckets import merge
from swarm_wire.agent_inference import AgentInference


@given(st.dictionaries(st.text().map("x{}".format), st.integers() | st.lists(st.text())))
def test_a_rewrite_keeps_unknown_fields_behind_the_known_ones(unknown):
    old = json.dumps(unknown | {"effort": "low", "max_subagents": 1}).encode()
    new = json.loads(merge(old, AgentInference, {"model": "opus", "max_subagents": None}))
    assert list(new.items()) == [("model", "opus"), ("effort", "low"), *unknown.items()]
