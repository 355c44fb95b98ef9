"""What the rest of the product needs to know of the `command` harness."""

from swarm_host.config.harness_kind import ON_A_HIVE, HarnessKind, Promise
from swarm_host.config.run_keys import LONGEST_SILENCE_SECONDS, RunKeys
from swarm_host.layout import SwarmDir


class Command(HarnessKind):
    name = "command"
    title = "a command"
    keys = (*ON_A_HIVE, "command")
    implied_by = "command"
    exclusive_keys = ("command", "reply")
    if_misplaced = "command and reply belong to the command harness"
    # A model streams as it works, but many a program says nothing until it is done.
    default_silence_seconds = LONGEST_SILENCE_SECONDS
    usual_memory_mb = 50
    has_tools = False
    calls_a_model = False
    lacks = {
        **dict.fromkeys(
            (Promise.TOOLS, Promise.STEERING, Promise.PERMISSIONS, Promise.TRANSCRIPT),
            "It has only its input and its output.",
        ),
        **dict.fromkeys(
            (Promise.ASKS, Promise.RESTART, Promise.MOVE, Promise.ATTACH),
            "It keeps no conversation.",
        ),
        Promise.WORKDIR: "What it reads is up to the program.",
        Promise.OUTAGE: "Its exit code decides.",
    }

    def check(self, config: RunKeys) -> None:
        if not (config.command and config.command[0].strip()):
            raise ValueError("the command harness needs a command")

    def programs(self, config: RunKeys, swarm: SwarmDir) -> dict[str, str]:
        return {"command": config.command[0]}


KIND = Command()
