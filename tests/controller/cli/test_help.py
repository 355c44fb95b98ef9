"""`--help` and `help`."""

import re

import typer.main

from swarm_controller.cli import app, register
from swarm_controller.cli.jobs import JOBS


async def test_help_lists_every_command_once_under_its_job_and_cuts_none_off(rig):
    ran = await rig.run("help")
    assert (ran.code, ran.out) == (0, (await rig.run("--help")).out)
    listing = ran.out[ran.out.index(f"{next(iter(JOBS))}:") :]
    assert re.findall(r"^(\S.*):$", listing, re.MULTILINE) == list(JOBS)
    listed = re.findall(r"^  (\S+)", listing, re.MULTILINE)
    register()
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    assert "..." not in listing


async def test_help_takes_a_command_in_both_programs(rig):
    assert "--cron" in (await rig.run("help", "schedule", "add")).out
    assert "--key-dir" in (await rig.run("help", "run", program="hive-agent")).out
