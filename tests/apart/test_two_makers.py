"""examples/two_makers, with the real Claude Code and Codex on the offline model."""

import re
from pathlib import Path

from tests.support import ROOT
from tests.support.dialects import DIALECTS
from tests.support.rig import BIN
from tests.support.scripts import Steps
from tests.support.shop import Repo

NOTES = "It does not give the command."


async def test_claude_code_writes_a_task_that_lands_once_codex_has_approved_it(rig):
    repo = Repo(rig.root / "shop")
    repo.commit({"README": "A shop.\n"})
    claude, codex = DIALECTS["claude"], DIALECTS["codex"]
    writer = Steps(
        *(claude.shell("echo Run the tests. >CONTRIBUTING.md"), "I wrote it."),
        *(claude.shell("echo Run make test. >CONTRIBUTING.md"), "I gave the command."),
    )
    reviewer = Steps(
        *(codex.tool("review", verdict="reject", notes=NOTES), "Rejected."),
        *(codex.tool("review", verdict="approve"), "Approved."),
    )
    by_api = {claude.api: writer, codex.api: reviewer}
    rig.model.script = lambda request: by_api[request.api](request)
    (programs := rig.root / "bin").mkdir()
    (programs / "nats-server").symlink_to(Path(rig.nats_server).resolve())
    path = f"{programs}:{BIN}:{rig.environment['PATH']}"

    command = (ROOT / "examples/two_makers/run", repo.path, "test -s CONTRIBUTING.md")
    example = rig.spawn(*command, PATH=path, TMPDIR=str(rig.root))
    try:
        assert await example.ended(timeout=150) == 0, example.out + example.err
    except AssertionError:
        for its_own in rig.root.glob("tmp.*"):  # It is detached, so the rig would not end it.
            await rig.run("down", "--now", SWARM_DIR=str(its_own))
        raise

    assert (repo.read("CONTRIBUTING.md"), len(repo.landed())) == ("Run make test.", 1)
    assert "+Run the tests." in reviewer.requests[0].prompt
    assert NOTES in writer.requests[2].latest
    assert "+Run make test." in reviewer.requests[2].prompt
    spent = dict(re.findall(r"(?m)^(\w+) +\S+ +(gpt|claude)\S+ +\$0\.0*[1-9]", example.out))
    assert spent == {"writer": "claude", "reviewer": "gpt"}
    assert re.search(r"for (\$\S+)\)", example.out)[1] == re.search(r"total +(\S+)", example.out)[1]
    assert not rig.dir.root.exists()
