"""Which model and effort win."""

from hypothesis import given
from hypothesis import strategies as st

from hive_agent.state.precedence import Choice, resolve
from swarm_wire.agent_inference import Effort

choices = st.builds(Choice, st.none() | st.text(min_size=1), st.none() | st.sampled_from(Effort))


@given(choices, choices, choices)
def test_model_and_effort_each_take_the_first_source_that_is_set(swarm, declared, local):
    effective = resolve(swarm, declared, local, "sonnet")
    for field, default in (("model", "sonnet"), ("effort", "medium")):
        expected = (default, "default")
        for source, choice in (("local_file", local), ("agent_nix", declared), ("swarm", swarm)):
            if getattr(choice, field) is not None:
                expected = (getattr(choice, field), source)
        assert (getattr(effective, field), getattr(effective, f"{field}_source")) == expected
