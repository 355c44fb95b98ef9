"""`swarm-controller`. Each command parses, calls the library, and prints."""

import sys
from importlib import import_module

from swarm_controller.cli.app import app
from swarm_controller.cli.jobs import JOBS
from swarm_host.terminal import run_app

_MOST_USED = ("settings", "status", "mail", "controls", "questions", "logs")


def main() -> None:
    register(sys.argv[1] if sys.argv[1:] else "")
    run_app(app, sys.argv[1:], prog_name="swarm-controller")


def register(name: str = "") -> None:
    """Only the command that was typed, if it can be found: building them all takes 40 ms."""
    for module in (*_MOST_USED, *(module for modules in JOBS.values() for module in modules)):
        import_module(f"{__name__}.{module}")
        if found := [one for one in app.registered_commands if one.name == name]:
            app.registered_commands = found
            return
