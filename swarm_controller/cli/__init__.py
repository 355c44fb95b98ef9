"""`swarm-controller`. Each command parses, calls the library, and prints."""

from swarm_controller.cli import history, mail, members, running, settings
from swarm_controller.cli.app import app
from swarm_host.terminal import run_app

# Importing a module registers its commands.
_COMMANDS = (running, members, settings, mail, history)


def main() -> None:
    run_app(app, prog_name="swarm-controller")
