"""A test names the promises that it holds a harness to, and runs on each that lacks none of them.

By default all run on Codex, and those marked `core` on Gemini CLI and OpenCode too. The other
harnesses have tests of their own, and run these with `--every-harness`.
"""

import pytest

from swarm_host.config.harnesses import HARNESSES
from tests.support.dialects import DIALECTS


def pytest_generate_tests(metafunc):
    if "member" not in metafunc.fixturenames:
        return
    promised = metafunc.definition.get_closest_marker("promises")
    names = ["codex", *["gemini", "opencode"] * promised.kwargs.get("core", False)]
    if metafunc.config.getoption("every_harness"):
        names = DIALECTS
    keeping = [name for name in names if HARNESSES[name].lacks.keys().isdisjoint(promised.args)]
    metafunc.parametrize("member", keeping, indirect=True)


@pytest.fixture
def member(request, swarm):
    dialect = DIALECTS[request.param]

    class Member(type(dialect)):
        kind = HARNESSES[request.param]

        async def start(self, name="iris", **settings):
            await swarm.add(name, **self.settings | {"model": self.model} | settings)
            return await swarm.start(name)

    return Member()
