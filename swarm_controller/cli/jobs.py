"""Which module has which commands, by job, and a `--help` that is grouped the same way."""

from typing import Any

from typer.core import TyperGroup

JOBS = {
    "Run a swarm": ("running",),
    "Change who is in it": ("members", "tokens"),
    "Land a backlog": ("projects", "tasks", "report"),
    "Give it work": ("mail", "waiting_mail", "schedules", "questions"),
    "See what it does": ("status", "logs", "audit", "notify"),
    "Read and talk": ("conversations",),
    "Set what agents run on": ("settings", "rollouts"),
    "Limit or stop them": ("budgets", "spend", "controls", "limits", "grants"),
    "Mend what is wrong": ("doctor", "dead_letters", "backups"),
}
"""Importing one of these modules registers its commands."""


def module_of(command: Any) -> str:
    module: str = command.callback.__module__
    return module.rpartition(".")[2]


class ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, modules in JOBS.items():
            # A whole first paragraph: the formatter wraps it, where the default would cut it off.
            rows = [
                (name, " ".join((command.help or "").partition("\n\n")[0].split()))
                for module in modules
                for name, command in self.commands.items()
                if module_of(command) == module
            ]
            with formatter.section(job):
                formatter.write_dl(rows)
        formatter.write_paragraph()
        formatter.write_text("`swarm-controller help COMMAND` says more of each.")
