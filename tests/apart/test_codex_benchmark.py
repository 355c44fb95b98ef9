"""That the benchmark's measure of Codex runs. It does not look at how long anything took."""

import json
import sys

from tests.support import ROOT


async def test_it_reports_what_each_round_adds_and_uses_no_model_of_the_shells(rig):
    command = (sys.executable, "-m", "benchmarks", "codex", "--quick", "--json")
    ran = rig.spawn(*command, "--nats-server", rig.nats_server, PYTHONPATH=str(ROOT))
    assert await ran.ended(timeout=150) == 0, ran.err
    both, more = json.loads(ran.out)["figures"]
    pairs = zip(both["rounds"], both["their_rounds"], strict=True)
    assert more["rounds"] == [ours - bare for ours, bare in pairs] != []
    assert (more["at_most"], rig.model.requests) == (15, [])
