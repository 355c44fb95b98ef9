"""What a sender checks before the broker sees its mail."""

from hypothesis import given
from hypothesis import strategies as st

from swarm_wire import MailRefused, limits
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_mail import Mail, Mode, Origin
from swarm_wire.swarm_directory import Directory, Member


@given(
    st.text(max_size=12),
    st.integers(1, 6),
    st.sampled_from(Origin),
    st.builds(AgentControl, st.booleans(), st.integers(0, 12), st.integers(0, 5)),
)
def test_mail_is_refused_exactly_when_it_breaks_a_guard_that_is_on(body, hop, origin, control):
    broken = {
        "forbidden": origin == "guest",
        "disabled": not control.mail,
        "invalid_body": not body.strip()
        or (control.max_body_bytes != 0 and len(body.encode()) > control.max_body_bytes),
        "max_hops_exceeded": control.max_hops != 0 and hop > control.max_hops,
    }
    code = None
    try:
        limits.check_mail(Mail("m", body, Mode.STEER, hop, origin), control)
    except MailRefused as refusal:
        code = refusal.code
    assert code == next((name for name, is_broken in broken.items() if is_broken), None)


names = st.sampled_from("abcd")


members = st.builds(Member, peers=st.none() | st.lists(names).map(tuple))


@given(st.dictionaries(names, members), names, names)
def test_a_link_is_two_way_and_needs_both_ends(agents, one, other):
    directory = Directory(agents)
    consents = [
        a in agents and (agents[a].peers is None or b in agents[a].peers)
        for a, b in ((one, other), (other, one))
    ]
    assert directory.linked(one, other) == (all(consents) and one != other)
    assert (other in directory.neighbors(one)) == directory.linked(other, one)
