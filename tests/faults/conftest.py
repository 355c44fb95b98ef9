import pytest

from tests.faults.cluster import Cluster


@pytest.fixture
async def cluster(tmp_path, model, nats_server):
    cluster = Cluster(tmp_path, model)
    try:
        await cluster.form()
        yield cluster
    finally:
        await cluster.close()
