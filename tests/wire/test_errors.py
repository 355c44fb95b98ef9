"""Errors that are somebody's to mend."""

import pytest

from swarm_controller import Controller
from swarm_wire import SwarmError
from swarm_wire.errors import BrokerAway


def test_an_error_is_one_line_of_its_problem_and_any_mend():
    assert str(SwarmError("no key; none at all", "make one")) == "no key; none at all; make one"
    assert (str(SwarmError("no key")), SwarmError("no key").mend) == ("no key", None)


async def test_a_program_gets_the_mend_apart_from_the_problem(swarm):
    await swarm.broker.kill()
    with pytest.raises(BrokerAway) as raised:
        async with Controller.connect(swarm.dir.root):
            pass
    assert raised.value.problem == f"cannot reach the broker at {swarm.dir.url()}"
    assert raised.value.mend == "is `swarm-controller up` running?"
