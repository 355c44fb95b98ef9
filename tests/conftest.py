import asyncio
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from swarm_controller.broker import debian
from swarm_controller.broker.binary import OLDEST, find_nats_server, version_in, version_of
from swarm_offline import OfflineModel
from tests.rig import Rig

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--oldest", action="store_true", help="run on nats-server 2.10")


async def find_oldest_server():
    async def is_oldest(path):
        return version_in(await version_of(path)) == OLDEST

    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "hive-swarm"
    path = Path(os.environ.get("TEST_OLDEST_NATS_SERVER") or cache / "nats-server-2.10")
    if not await is_oldest(path):
        assert not path.exists(), f"{path} is not nats-server 2.10"
        assert debian.is_debian(), "name a nats-server 2.10 in TEST_OLDEST_NATS_SERVER"
        await debian.unpack_newest(path, is_oldest, ["trixie", "noble"])
    return str(path)


def pytest_configure(config):
    """Nothing that a test starts can find the developer's key, login or swarm."""
    oldest = os.environ["TEST_OLDEST_NATS_SERVER"] = asyncio.run(find_oldest_server())
    wanted = oldest if config.getoption("oldest") else os.environ.get("TEST_NATS_SERVER")
    os.environ["TEST_NATS_SERVER"] = str(asyncio.run(find_nats_server(wanted)))
    for name in list(os.environ):
        # An agent that runs in this process would take a proxy even to loopback.
        is_proxy = name.lower() in ("http_proxy", "https_proxy", "all_proxy")
        if is_proxy or name.startswith(("ANTHROPIC_", "CLAUDE", "SWARM_", "XDG_STATE")):
            del os.environ[name]
    state = tempfile.TemporaryDirectory()
    config.add_cleanup(state.cleanup)
    os.environ["XDG_STATE_HOME"] = state.name


@pytest.fixture
def model():
    with OfflineModel() as model:
        yield model


@pytest.fixture
async def rig(tmp_path: Path, model):
    """A swarm's directory and an environment, with nothing running."""
    rig = Rig(tmp_path, model)
    yield rig
    await rig.close()


@pytest.fixture
async def swarm(rig):
    """The same with a running broker and a connected controller, and no agents."""
    await rig.open_swarm()
    return rig
