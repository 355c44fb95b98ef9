from collections import Counter

import pytest

from tests.faults.cluster import Cluster
from tests.support import warm
from tests.support.rig import Rig


def pytest_addoption(parser):
    parser.addoption("--faults", type=int, default=10_000, help="how many, in all")
    parser.addoption("--seed", type=int, default=1)
    parser.addoption("--keep", help="a directory for the histories; a part that is there is done")


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", ())
    total = sum((tally for one in reports for _, tally in one.user_properties), Counter())
    terminalreporter.line(", ".join(f"{count:,} {name}" for name, count in total.items()))


@pytest.fixture
async def rig(tmp_path, model, nats_server, brokers):
    warm.prepare()
    rig = (Cluster if brokers > 1 else Rig)(tmp_path, model)
    yield rig
    await rig.close()
