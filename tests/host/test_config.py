"""Reading plain data into the tables of `swarm.toml`."""

import copy
from functools import reduce
from operator import getitem

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_host.config.schema import AgentConfig, SwarmConfig
from swarm_host.config.table import validate
from swarm_wire import InvalidInput

WHOLE = {
    "version": 1,
    "broker": {
        "port": 1,
        "replicas": 3,
        "nodes": {name: {"address": f"127.0.0.{n}"} for n, name in enumerate("abc", 1)},
    },
    "dashboard": {"url": "https://a.example"},
    "agents": {
        "iris": {
            "harness": "api",
            "effort": "low",
            "tags": ["a"],
            "keep_warm_seconds": 1.5,
            "ask_permission": False,
            "env": {"A": "b"},
            "mcp_servers": {"m": {"command": "c"}},
            "api": {"exec_prefix": "a b", "prices": {"x": {"input": 1, "output": 2}}},
        }
    },
}
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


def places(table):
    for key, value in table.items():
        yield (key,)
        if isinstance(value, dict):
            yield from ((key, *rest) for rest in places(value))


@given(st.sampled_from(list(places(WHOLE))), ANYTHING)
def test_any_value_anywhere_is_refused_by_its_name_or_read_back_the_same(place, value):
    data = copy.deepcopy(WHOLE)
    reduce(getitem, place[:-1], data)[place[-1]] = value
    try:
        config = validate(SwarmConfig, data)
    except InvalidInput as error:
        config = str(error)
    if isinstance(config, str):
        assert config.startswith(".".join(place[:2]) if place[0] == "agents" else place[0])
    else:
        assert validate(SwarmConfig, config.given()) == config


def test_what_is_typed_is_tidied_and_a_default_is_not_written_down():
    typed = {
        "harness": " API",
        "effort": "High",
        "grace_seconds": 15,
        "api": {"exec_prefix": "a b"},
    }
    tidy = {"harness": "api", "effort": "high", "api": {"exec_prefix": ["a", "b"]}}
    assert validate(AgentConfig, typed).given() == tidy


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"keep_warm_seconds": -1}, "keep_warm_seconds: should be from 0 to "),
        ({"keep_warm_seconds": float("nan")}, "keep_warm_seconds: should be from 0 to "),
        ({"keep_warm_seconds": True}, "keep_warm_seconds: should be a number"),
        ({"keep_warm_second": 1}, "no such key; did you mean keep_warm_seconds"),
        ({"description": "x" * 201}, "description: should have at most 200 characters"),
        ({"description": "\ud800"}, "description: is not text"),
        ({"setting_sources": ["mine"]}, "should be 'user', 'project' or 'local'"),
        ({"env": {"1": "a"}}, "env.1: '1' is not a variable's name"),
        ({"harness": "api", "api": {"prices": {"a": {"input": 1}}}}, "a.output: is missing"),
        ({"harness": "api", "api": {"prices": {"a": {"inptu": 1}}}}, "did you mean input"),
        ({"harness": "api", "api": {"prices": {"a-4": {"5": {}}}}}, "has a dot in quotes"),
        ({"harness": "api", "api": {"max_tokens": True}}, "should be a whole number"),
        ({"command": ["sleep", 5]}, "command: entry 2: should be text in quotes"),
        ({"tags": ["a"], "reply": True}, "reply belong to the command harness"),
    ],
)
def test_a_wrong_value_is_named_with_what_would_be_right(table, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        validate(AgentConfig, table)


@pytest.mark.parametrize("one", [True, 1.0])
def test_what_merely_equals_a_choice_is_not_that_choice(one):
    with pytest.raises(InvalidInput, match=r"broker\.replicas: should be 1"):
        validate(SwarmConfig, {"broker": {"replicas": one}})


@pytest.mark.parametrize(
    ("table", "ignored"),
    [
        ({"tools": ["Bash"], "prompt": "p", "silence_seconds": 9, "tags": ["a"]}, []),
        (
            WHOLE["agents"]["iris"],
            ["keep_warm_seconds", "ask_permission", "mcp_servers", "api.exec_prefix"],
        ),
        ({"harness": "api", "api": {"exec": True, "exec_prefix": "a"}}, []),
        ({"command": ["a"], "prompt": "p", "silence_seconds": 9, "model": "m"}, ["prompt"]),
    ],
)
def test_the_keys_that_a_harness_ignores_are_listed(table, ignored):
    assert validate(AgentConfig, table).ignored_keys() == ignored


def test_a_command_may_be_silent_for_a_day_unless_it_is_given_a_limit():
    assert validate(AgentConfig, {}).silence_seconds == 300
    assert validate(AgentConfig, {"command": ["a"]}).silence_seconds == 24 * 3600
    for table in ({"command": ["a"]}, {"command": ["a"], "silence_seconds": 300}):
        assert validate(AgentConfig, table).run_keys() == table
