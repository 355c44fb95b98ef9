"""The demo's swarm, and the commands that it types."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
from anyio.streams.text import TextReceiveStream

from swarm_controller.cli.demo import tides
from swarm_controller.cli.demo.script import Cast
from swarm_controller.dashboard.site import TokenRole, login_url
from swarm_controller.run.up import running_swarm
from swarm_host import confinement
from swarm_host.files import write_text
from swarm_host.git.program import ON_ITS_OWN, find_git
from swarm_host.layout import SwarmDir
from swarm_host.terminal import printable, say, say_json
from swarm_offline import MARK, OfflineModel
from swarm_wire.errors import SwarmError

_PATIENCE_SECONDS = 600


async def run_demo(nats_server: str | None, http_port: int | None, *, as_json: bool) -> None:
    _forget_the_users_git()
    with tempfile.TemporaryDirectory(prefix="hive-demo-") as root, OfflineModel(Cast()) as model:
        swarm = SwarmDir.find(Path(root, "swarm"))
        environment = model.environment(Path(root, "home"))
        tour = _Tour(Path(root), swarm, environment, as_json)
        tour.tell(f"A real broker and the real Claude Code. Only the model is scripted: {MARK}.")
        async with running_swarm(
            swarm, port=0, http_port=http_port, nats_server=nats_server, environment=environment
        ):
            dashboard = login_url(swarm, TokenRole.OPERATOR)
            tour.tell(f"Watch it here: {dashboard}")
            await tour.play()
            tour.tell(f"The dashboard shows all this, and can do it too: {dashboard}")
            tour.tell("The swarm stays up until Ctrl-C, and is then deleted. In another terminal:")
            prefix = f"{shlex.quote(sys.argv[0])} --dir {shlex.quote(str(swarm.root))}"
            tour.tell(f"{prefix} status", ready=True, dir=str(swarm.root), dashboard=dashboard)
            await anyio.sleep_forever()


def _forget_the_users_git() -> None:
    """The lander runs in this process, and would push with the user's config and hooks."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        del os.environ[name]
    os.environ.update(ON_ITS_OWN)


class _Tour:
    def __init__(
        self, root: Path, swarm: SwarmDir, environment: dict[str, str], as_json: bool
    ) -> None:
        self._root = root
        self._swarm = swarm
        self._environment = environment | {"SWARM_DIR": str(swarm.root)}
        self._as_json = as_json

    def tell(self, text: str, **facts: object) -> None:
        if self._as_json:
            say_json({"text": text, **facts})
        else:
            say("")
            say(text)

    async def play(self) -> None:
        await self._switch_the_model()
        await self._try_a_bad_model()
        if not confinement.available().kind.allows_a_shell:
            self.tell(
                "With a sandbox, agents have a shell and land tasks. This machine gives none."
            )
        else:
            await self._use_the_shell()
            if find_git():
                await self._land_a_goal()
            else:
                self.tell(
                    "With git, agents also land tasks in a repository. This machine has none."
                )
        await self._run("report")

    async def _switch_the_model(self) -> None:
        write_text(self._swarm.workdir("lead") / "README.md", tides.README)
        await self._run("add-agent", "lead")
        await self._run("send", "lead", "summarise README.md", "--wait")
        await self._run("set-model", "lead", "opus", "--wait")
        await self._run("send", "lead", "summarise README.md", "--wait")

    async def _try_a_bad_model(self) -> None:
        self.tell("On a team, a new model tries itself first. This script makes opus ramble.")
        for agent in ("iris", "atlas"):
            await self._run("add-agent", agent)
        await self._run("set-budget", "@all", "20", "--shared", "--per", "total")
        started = await self._run("rollout", "start", "iris,atlas", "--model", "opus", "--turns=2")
        for _ in range(2):
            await self._run("send", "iris,atlas", tides.QUESTION, "--wait")
        rollout = started.partition(":")[0]
        await self._run("rollout", "wait", rollout, "--timeout", str(_PATIENCE_SECONDS), exits=1)
        await self._run("spend", "--by", "model")

    async def _use_the_shell(self) -> None:
        write_text(decoy := self._root / "home/.ssh/id_ed25519", "This key is a decoy.\n")
        self.tell("An agent has a shell, in a sandbox. It cannot read your key.")
        await self._run("send", "lead", f"run cat {shlex.quote(str(decoy))}", "--wait")

    async def _land_a_goal(self) -> None:
        await tides.make_repository(self._root / "tides")
        self.tell("Now the main job. Two workers and a reviewer, on a small git repository.")
        await self._run("add-agent", "rev")
        roles = ("--workers", "iris,atlas", "--reviewers", "rev", "--leads", "lead")
        await self._run("add-project", "tides", "./tides", "--check", tides.CHECK, *roles)
        await self._run("send", "lead", tides.GOAL, "--wait")
        self.tell(
            "One task will fail its check, and the other conflict. Each goes back to a worker."
        )
        await self._run("task", "wait", "--all", "--timeout", str(_PATIENCE_SECONDS))
        self.tell("Each is now one checked commit on the branch swarm. In the morning you read:")

    async def _run(self, *arguments: str, exits: int = 0) -> str:
        typed, output = shlex.join(["swarm-controller", *arguments]), ""
        if not self._as_json:
            self.tell(f"$ {typed}")
        async with await anyio.open_process(
            [sys.executable, "-P", "-m", "swarm_controller", *arguments],
            stdin=subprocess.DEVNULL,
            stderr=None,
            cwd=self._root,
            env=self._environment,
        ) as process:
            assert process.stdout
            async for text in TextReceiveStream(process.stdout):
                output += text
                if not self._as_json:
                    print(printable(text), end="", flush=True)
        if process.returncode != exits:
            raise SwarmError(f"the demo stopped at `{typed}`")
        if self._as_json:
            say_json({"command": typed, "output": output})
        return output
