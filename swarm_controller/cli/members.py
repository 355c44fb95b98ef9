"""Who is in the swarm."""

import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import Agent, comma_list
from swarm_host.config.harnesses import SELECTABLE
from swarm_host.layout import absolute_command, expand_home
from swarm_host.terminal import note, say, warn
from swarm_wire.errors import SwarmError

if TYPE_CHECKING:
    from swarm_controller.members.membership import Enrolment

PublicKey = Annotated[
    str | None, typer.Option(metavar="KEY", help="Enrol this key, whose secret half is elsewhere.")
]


@command()
async def apply(common: Common) -> None:
    """Make the broker and the local agents match swarm.toml."""
    applied = await common.membership().apply()
    warn(applied.warnings)
    changes = [f"added {name}" for name in applied.added]
    changes += [f"removed {name}" for name in applied.removed]
    common.show(applied, *changes, f"applied: {len(applied.agents)} agent(s)")


@command()
async def add_agent(
    common: Common,
    name: str,
    program: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- COMMAND", help="Run this in place of Claude Code."),
    ] = None,
    external: Annotated[bool, typer.Option("--external", help="`up` will not run it.")] = False,
    peers: Annotated[
        str | None, typer.Option(metavar="A,B", help="It talks only to these.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Lets @TAG name it; repeatable.")] = None,
    public_key: PublicKey = None,
    description: Annotated[str | None, typer.Option(help="What its peers are told of it.")] = None,
    prompt: Annotated[str | None, typer.Option(help="Its role, for its system prompt.")] = None,
    workdir: Annotated[Path | None, typer.Option(help="Where it may read and edit.")] = None,
    tools: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Its tools and rules, such as 'Read,Bash(git *)'."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="A host that it may reach; repeatable.")
    ] = None,
    harness: Annotated[str | None, typer.Option(metavar="|".join(SELECTABLE))] = None,
    reply: Annotated[
        bool, typer.Option("--reply", help="Mail the command's answer to those who wrote.")
    ] = False,
) -> None:
    """Enrol an agent. If `up` is running, it starts the agent."""
    if program and "--" not in sys.argv:
        raise typer.BadParameter("give one name; a command goes after `--`")
    workdir = workdir and expand_home(workdir).resolve()
    is_new = workdir and not workdir.exists()
    settings = {
        "description": description,
        "prompt": prompt,
        "workdir": workdir and str(workdir),
        "command": absolute_command(program or []),
        "reply": reply,
        "harness": harness,
        "allow_hosts": comma_list(",".join(allow_host or ())),
    }
    given = {key: value for key, value in settings.items() if value}
    if prompt is not None:  # An empty one beats `[defaults]`.
        given["prompt"] = prompt
    if tools is not None:  # A comma within a rule's brackets is part of the rule.
        entries = re.findall(r"(?:[^,(]|\([^)]*\)?)+", ",".join(tools))
        given["tools"] = [entry.strip() for entry in entries if entry.strip()]
    enrolment = await common.membership().add_agent(
        name,
        external=external,
        peers=None if peers is None else comma_list(peers),
        tags=comma_list(",".join(tag or ())),
        public_key=public_key,
        **given,
    )
    if is_new:
        note(f"warning: there was no {workdir}, so the agent starts in an empty folder")
    _warn_if_unready(common, enrolment.name)
    _show_enrolment(common, "agent", enrolment, show_key=external)
    if public_key and not common.as_json:
        say(f"On its hive, run: {shlex.join(_joining(common, enrolment.name))}")


@command()
async def remove_agent(
    common: Common,
    name: Agent,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Drop unread mail unasked.")] = False,
) -> None:
    """Revoke an agent's key at once, and drop its settings and mailbox."""
    from swarm_controller.members.membership import UnreadMail

    membership = common.membership()
    try:
        applied = await membership.remove_agent(name, drop_mail=yes)
    except UnreadMail as unread:
        if not sys.stdin.isatty():
            raise
        typer.confirm(f"Drop {unread.count} unread message(s)?", abort=True, err=True)
        applied = await membership.remove_agent(name, drop_mail=True)
    warn(applied.warnings)
    name = name.strip().lower()
    common.show({"agent": name, "removed": True}, f"removed {name}; its own files are kept")


@command()
async def add_observer(common: Common, name: str, public_key: PublicKey = None) -> None:
    """Enrol a key that can follow the agents' headers, and nothing else."""
    enrolment = await common.membership().add_observer(name, public_key=public_key)
    _show_enrolment(common, "observer", enrolment, show_key=True)


@command()
async def remove_observer(common: Common, name: str) -> None:
    """Revoke an observer's key at once."""
    warn((await common.membership().remove_observer(name)).warnings)
    name = name.strip().lower()
    common.show({"observer": name, "removed": True}, f"removed {name}")


@command()
async def rotate_key(
    common: Common,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="An agent.")] = None,
    observer: Annotated[bool, typer.Option("--observer", help="NAME is an observer.")] = False,
    public_key: PublicKey = None,
    controller: Annotated[bool, typer.Option("--controller", help="Its own two keys.")] = False,
    tls: Annotated[bool, typer.Option("--tls", help="The broker's certificates.")] = False,
) -> None:
    """Replace a key. Settings and mail stay."""
    if bool(name) + controller + tls != 1 or (not name and (observer or public_key)):
        raise typer.BadParameter("give one of NAME, --controller and --tls")
    members, key_file = common.membership(), None
    if name:
        enrolment = await members.rotate_key(name, observer=observer, public_key=public_key)
        what, key_file = enrolment.name, enrolment.key_file
        warnings = enrolment.applied.warnings if enrolment.applied else []
    elif controller:
        what, warnings = "controller", await members.rotate_controller_keys()
    else:
        what, warnings = "tls", await members.rotate_certificates()
    warn(warnings)
    key = {"key_file": str(key_file)} if key_file else {}
    where = f"; it is in {key_file}" if key_file else ""
    common.show({"rotated": what, **key}, f"{what}: rotated{where}")


def _warn_if_unready(common: Common, agent: str) -> None:
    from swarm_controller.doctor import readiness
    from swarm_host.config.loading import load_config

    swarm = common.access().swarm
    warn(readiness.of_a_new_agent(load_config(swarm.config), swarm, agent))


def _joining(common: Common, agent: str) -> list[str]:
    """It holds all that a new hive needs besides its key, so that no file has to be copied."""
    from swarm_controller.broker.nodes import public_url, settled_nodes
    from swarm_host.config.loading import load_config

    access = common.access()
    broker, url = load_config(access.swarm.config).broker, access.given_url
    with suppress(SwarmError):
        port = None if broker.nodes or not access.swarm.url_file.exists() else 0
        url = url or public_url(settled_nodes(access.swarm, broker, port), broker)
    words = ["hive-agent", "run", agent, "--url", url or "URL"]
    if broker.tls and access.swarm.ca_certificate.exists():
        from swarm_controller.broker.certificates import ca_in_one_line

        return [*words, "--ca", ca_in_one_line(access.swarm)]
    return [*words, "--ca", "CA_FILE"] if broker.tls else words


def _show_enrolment(common: Common, role: str, enrolment: "Enrolment", *, show_key: bool) -> None:
    if enrolment.applied:
        warn(enrolment.applied.warnings)
    else:
        note(f"saved, and takes effect at the next `up` or `apply`: {enrolment.not_applied}")
    key = {"key_file": str(enrolment.key_file)} if enrolment.key_file else {}
    common.show(
        {role: enrolment.name, **key, "applied": enrolment.applied is not None},
        f"added {enrolment.name}" + (f"; its key is {key['key_file']}" if key and show_key else ""),
    )
