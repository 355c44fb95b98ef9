"""`swarm-controller`. Each command parses, calls the library, and prints."""

from swarm_controller.cli import (
    backups,
    controls,
    doctor,
    history,
    mail,
    members,
    questions,
    running,
    schedules,
    settings,
    status,
)
from swarm_controller.cli.app import app
from swarm_host.terminal import run_app

# Importing a module registers its commands. This is their order in --help.
_ORDER = (
    running,
    status,
    doctor,
    members,
    settings,
    controls,
    mail,
    questions,
    schedules,
    history,
    backups,
)
_MODULES = [module.__name__ for module in _ORDER]
app.registered_commands.sort(key=lambda command: _MODULES.index(command.callback.__module__))


def main() -> None:
    run_app(app, prog_name="swarm-controller")
