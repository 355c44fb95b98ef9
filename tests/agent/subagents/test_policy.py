"""What the operator lets subagents do."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_agent.core.toolbox import ToolError
from hive_agent.subagents import policy
from swarm_wire.agent_control import AgentControl, Relation

MODELS = st.sampled_from(["haiku", "sonnet", "opus"])
LABELS = st.lists(st.sampled_from(Relation), unique=True).map(tuple)


@given(st.none() | MODELS, MODELS, st.lists(MODELS, unique=True))
def test_a_subagent_gets_an_allowed_model_or_a_refusal_that_names_them(named, parents, allowed):
    if allowed and (named is None or named in allowed):
        model = policy.choose_model(named, parents, allowed)
        assert model == (named or (parents if parents in allowed else allowed[0]))
    else:
        with pytest.raises(ToolError, match=", ".join(allowed) or "no model"):
            policy.choose_model(named, parents, allowed)


def test_subagents_that_each_lead_to_another_come_to_an_end():
    policy.check_start(0, None, depth=1, rounds=policy.MAX_ROUNDS)
    with pytest.raises(ToolError, match="too_many_rounds"):
        policy.check_start(0, None, depth=1, rounds=policy.MAX_ROUNDS + 1)


@given(st.sampled_from(Relation), LABELS, LABELS)
def test_a_named_relation_beats_the_wildcard_and_deny_beats_allow(to, allow, deny):
    allowed = policy.may_mail(to, AgentControl(subagent_mail_allow=allow, subagent_mail_deny=deny))
    deciding = to if to in allow + deny else "*"
    assert allowed == (deciding in allow and deciding not in deny)


def test_whoever_is_no_parent_child_or_sibling_is_only_the_wildcard():
    parents = {"root": None, "a": "root", "b": "root", "a1": "a", "b1": "b"}
    seen = {to: policy.relation("a1", "a", to, parents[to]) for to in ("a", "root", "b", "b1")}
    assert seen == {"a": "parent", "root": "*", "b": "*", "b1": "*"}
    assert policy.relation("root", None, "a1", "a") == "*"
