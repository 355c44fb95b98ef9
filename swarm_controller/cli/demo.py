"""`demo`: a tour of the real commands, on a throwaway swarm whose model is scripted."""

import re
import shlex
import sys
import tempfile
from contextlib import aclosing
from pathlib import Path

import anyio

from swarm_controller.controller import Controller
from swarm_controller.dashboard.site import TokenRole, login_url
from swarm_controller.run.up import running_swarm
from swarm_host import confinement
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_host.terminal import printable, say, say_json
from swarm_offline import MARK, OfflineModel, Reply, Request, ToolCall, echo
from swarm_wire.agent_events import EventType
from swarm_wire.errors import SwarmError
from swarm_wire.names import OPERATOR

_README = "# Tide tables\n\nPredicts high and low water for any harbour, from its last 30 days.\n"
_TEST = """\
import unittest


class Tides(unittest.TestCase):
    def test_there_are_two_high_waters_a_day(self):
        self.assertEqual(round(24 / 12.42), 2)
"""
_HAND_OVER_SECONDS = 60
_SEND = "mcp__swarm__send_message"


async def run_demo(nats_server: str | None, http_port: int | None, *, as_json: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="hive-demo-") as root, OfflineModel(_script) as model:
        swarm = SwarmDir.find(Path(root, "swarm"))
        environment = model.environment(Path(root, "home"))
        for agent in ("iris", "atlas"):
            write_text(swarm.workdir(agent) / "README.md", _README)
        write_text(swarm.workdir("iris") / "test_tides.py", _TEST)
        write_text(decoy := Path(root, "home", ".ssh", "id_ed25519"), "This key is a decoy.\n")
        tour = _Tour(swarm, environment, as_json)
        tour.tell(f"A real broker and the real Claude Code. Only the model is scripted: {MARK}.")
        async with running_swarm(
            swarm, port=0, http_port=http_port, nats_server=nats_server, environment=environment
        ):
            dashboard = login_url(swarm, TokenRole.OPERATOR)
            tour.tell(f"Watch it here: {dashboard}")
            await tour.switch_the_model()
            await tour.hand_work_over()
            await tour.use_the_shell(decoy)
            tour.tell(f"The dashboard shows all this, and can do it too: {dashboard}")
            tour.tell("The swarm stays up until Ctrl-C, and is then deleted. In another terminal:")
            prefix = f"{shlex.quote(sys.argv[0])} --dir {shlex.quote(str(swarm.root))}"
            tour.tell(f"{prefix} status", ready=True, dir=str(swarm.root), dashboard=dashboard)
            await anyio.sleep_forever()


class _Tour:
    def __init__(self, swarm: SwarmDir, environment: dict[str, str], as_json: bool) -> None:
        self._swarm = swarm
        self._environment = environment | {"SWARM_DIR": str(swarm.root)}
        self._as_json = as_json

    def tell(self, text: str, **facts: object) -> None:
        if self._as_json:
            say_json({"text": text, **facts})
        else:
            say("")
            say(text)

    async def switch_the_model(self) -> None:
        await self._run("add-agent", "iris")
        await self._run("send", "iris", "summarise README.md", "--wait")
        await self._run("set-model", "iris", "opus", "--wait")
        await self._run("send", "iris", "summarise README.md", "--wait")
        await self._run("status")

    async def hand_work_over(self) -> None:
        self.tell("Now one agent hands work to another, and gets the result.")
        await self._run("add-agent", "atlas")
        await self._run("send", "iris", "have atlas count the words in README.md", "--wait")
        with anyio.move_on_after(_HAND_OVER_SECONDS) as patience:
            async with (
                Controller.connect(
                    url=self._swarm.url(), key_file=self._swarm.controller_key
                ) as controller,
                aclosing(controller.logs(follow=True)) as entries,
            ):
                async for entry in entries:
                    event = entry.event
                    if event.event == EventType.TURN_ENDED and "reports" in (event.text or ""):
                        break
                    if event.event == EventType.ACCEPTED and entry.agent != OPERATOR:
                        self.tell(f"{event.sender} mails {event.to}: {MARK} {event.text}")
        if patience.cancelled_caught:
            raise SwarmError(f"the hand-over took more than {_HAND_OVER_SECONDS} s")
        self.tell(f"{entry.agent} answers: {event.text}")

    async def use_the_shell(self, decoy: Path) -> None:
        if not confinement.available().kind.allows_a_shell:
            return self.tell("With a sandbox an agent also has a shell. This machine gives none.")
        self.tell(
            "An agent has a shell, in a sandbox. It can run the tests, but not read your key."
        )
        await self._run("send", "iris", "run python3 -m unittest", "--wait")
        return await self._run("send", "iris", f"run cat {shlex.quote(str(decoy))}", "--wait")

    async def _run(self, *arguments: str) -> None:
        typed = shlex.join(["swarm-controller", *arguments])
        if not self._as_json:
            self.tell(f"$ {typed}")
        command = [sys.executable, "-P", "-m", "swarm_controller", *arguments]
        ran = await anyio.run_process(command, env=self._environment, stderr=None, check=False)
        if ran.returncode:
            raise SwarmError(f"the demo stopped at `{typed}`")
        if self._as_json:
            say_json({"command": typed, "output": ran.stdout.decode()})
        else:
            print(printable(ran.stdout.decode()), end="", flush=True)


def _script(request: Request) -> Reply:
    """Plays both agents. It knows only what each request tells it, as a model would."""
    prompt, results = request.prompt, request.tool_results
    read = ToolCall("Read", {"file_path": "README.md"})
    text = re.sub(r"(?m)^\s*\d+\s", "", results[0]) if results else ""
    if results and "message_id" in text:
        return "The mail is stored."
    if prompt.startswith("summarise README.md"):
        gist = text.strip().rpartition("\n")[2]
        return f"{request.model} read it: {gist}" if results else read
    if prompt.startswith("run "):
        why = re.findall(r"The sandbox hides .*?`\.", request.latest)
        return "\n".join([*results, *why]) or ToolCall(
            "Bash", {"command": prompt[4:].split("\n")[0]}
        )
    if task := re.match(r"have (\S+) (.+)", prompt):
        call = ToolCall(_SEND, {"to": task[1], "message": f"Please {task[2]}."})
        return text if results else call
    if mail := re.match(r'<agent_message from="(.+)">\n(.+)', prompt):
        if "count the words" not in mail[2]:
            return f"{mail[1]} reports: {mail[2]}"
        count = f"README.md has {len(re.findall(r'[A-Za-z0-9]+', text))} words."
        return ToolCall(_SEND, {"to": mail[1], "message": count}) if results else read
    return echo(request)
