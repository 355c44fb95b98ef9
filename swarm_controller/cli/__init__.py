"""`swarm-controller`. Each command parses, calls the library, and prints."""

import sys
from importlib import import_module

from swarm_controller.cli.app import app
from swarm_host.terminal import run_app

# Importing a module registers its commands. This is their order in --help.
_MODULES = (
    *("running", "status", "doctor", "members", "settings", "controls", "mail", "questions"),
    *("schedules", "logs", "dead_letters", "backups"),
)
_MOST_USED = ("settings", "status", "mail", "controls")


def main() -> None:
    _register(sys.argv[1] if sys.argv[1:] else "")
    run_app(app, prog_name="swarm-controller")


def _register(typed: str) -> None:
    """Only the command that was typed, if it can be found: building them all takes 40 ms."""
    for module in (*_MOST_USED, *_MODULES):
        import_module(f"{__name__}.{module}")
        if found := [one for one in app.registered_commands if one.name == typed]:
            app.registered_commands = found
            return
    order = [f"{__name__}.{module}" for module in _MODULES]
    app.registered_commands.sort(key=lambda command: order.index(command.callback.__module__))
