import asyncio
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from swarm_controller.install.nats_server import find_nats_server
from swarm_offline import OfflineModel
from tests.support import servers, warm
from tests.support.rig import Rig
from tests.support.shop import Shop

_OF_MODELS = ("ANTHROPIC_", "CLAUDE", "OPENAI_", "CODEX_", "GEMINI_", "GOOGLE_", "OPENCODE_")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--oldest", action="store_true", help="run on nats-server 2.10")
    parser.addoption("--every-harness", action="store_true", help="for tests/apart/members")


def pytest_configure(config):
    """Nothing that a test starts can find the developer's key, login or swarm."""
    for name in list(os.environ):
        # An agent that runs in this process would take a proxy even to loopback.
        is_proxy = name.lower() in ("http_proxy", "https_proxy", "all_proxy")
        if is_proxy or name.startswith((*_OF_MODELS, "SWARM_", "XDG_STATE")):
            del os.environ[name]
    state = tempfile.TemporaryDirectory()
    config.add_cleanup(state.cleanup)
    os.environ["XDG_STATE_HOME"] = state.name


def pytest_collection_modifyitems(config, items):
    if not config.getoption("oldest"):
        items[:] = [item for item in items if not item.get_closest_marker("oldest")]


@pytest.fixture(scope="session")
def nats_server(pytestconfig):
    """Looked for only when a test needs it, so that a pure test runs without one."""
    wanted = os.environ.get("TEST_NATS_SERVER")
    if pytestconfig.getoption("oldest"):
        wanted = str(servers.oldest_location())
        is_oldest = asyncio.run(servers.is_oldest(Path(wanted)))
        assert is_oldest, f"{wanted} is not nats-server 2.10; run `./run test --oldest`"
    os.environ["TEST_NATS_SERVER"] = path = str(asyncio.run(find_nats_server(wanted)))
    return path


@pytest.fixture
def model():
    with OfflineModel() as model:
        yield model


@pytest.fixture
async def rig(tmp_path: Path, model, nats_server):
    """A swarm's directory and an environment, with nothing running."""
    warm.prepare()
    rig = Rig(tmp_path, model)
    yield rig
    await rig.close()


@pytest.fixture
async def swarm(rig):
    """The same with a running broker and a connected controller, and no agents."""
    await rig.open_swarm()
    return rig


@pytest.fixture
def shop(swarm):
    """The same with a user's repository beside it."""
    return Shop(swarm)
