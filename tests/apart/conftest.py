import os
import subprocess

import pytest

from swarm_host.config.providers import PROVIDERS
from tests.apart.decoys import NAMES, PUBLIC, REAL_KEY, SYSTEM_SECRET, Site
from tests.support.rig import HARNESS_BIN


@pytest.fixture(scope="session", autouse=True)
def _own_network(tmp_path_factory):
    """Its loopback also has an address that counts as public. The mounts are its own too."""
    if not os.environ.get("TEST_APART"):
        pytest.fail("these need a network of their own; run `./run apart`")
    hosts, settings = tmp_path_factory.mktemp("etc") / "hosts", tmp_path_factory.mktemp("local")
    (settings / SYSTEM_SECRET.name).write_text("DECOY")
    (settings / SYSTEM_SECRET.name).chmod(0o600)
    settings.chmod(0o755)
    if SYSTEM_SECRET.parent.exists():
        subprocess.run(["mount", "--bind", settings, SYSTEM_SECRET.parent], check=True)
    hosts.write_text("".join(f"{address} {name}\n" for name, address in NAMES.items()))
    hosts.chmod(0o644)
    subprocess.run(["ip", "address", "replace", f"{PUBLIC}/32", "dev", "lo"], check=True)
    subprocess.run(["mount", "--bind", hosts, "/etc/hosts"], check=True)


@pytest.fixture
async def rig(rig):
    rig.environment |= {provider.key_variable: REAL_KEY for provider in PROVIDERS}
    rig.environment["PATH"] = f"{HARNESS_BIN}:{rig.environment['PATH']}"
    return rig


@pytest.fixture
def site():
    with Site() as site:
        yield site
