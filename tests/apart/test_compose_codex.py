"""docker-compose.yml as the guide edits it for Codex, where only its container confines it."""

from swarm_controller import Controller
from tests.apart.decoys import MACHINES
from tests.deploy.stack import Stack, with_codex
from tests.support.dialects import DIALECTS
from tests.support.programs import until
from tests.support.scripts import Steps


async def test_codex_runs_a_command_and_a_tool_in_its_container_and_is_costed(rig):
    stack, codex = Stack(rig, with_codex), DIALECTS["codex"]
    assert await stack.start("setup").ended() == 0
    for service in ("broker", "controller"):
        stack.start(service)
        await until(lambda service=service: stack.is_healthy(service))
    stack.start("atlas", within=MACHINES["no sandbox at all"])
    rig.model.script = Steps(
        codex.shell("echo made >cart"), codex.tool("send_message", to="iris", message="Done.")
    )

    async with Controller.connect(stack.volumes / "controller") as rig.controller:
        await rig.ask("atlas", "Make a cart.")
        atlas, iris = await rig.status("atlas"), await rig.status("iris")

    assert (stack.volumes / "atlas-state/work/cart").read_text() == "made\n"
    assert (atlas.header.sandbox, atlas.alerts, iris.pending) == ("container", [], 1)
    assert atlas.spend_today_usd > 0
