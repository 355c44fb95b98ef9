"""`hive-agent`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import anyio
import typer

from swarm_host.config.harnesses import SELECTABLE
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir, absolute_command
from swarm_host.terminal import log_to_stderr, note, run_app, say, say_json
from swarm_wire.agent_state import Confinement
from swarm_wire.names import parse_name

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False)

_Dir = Annotated[
    Path | None, typer.Option("--dir", envvar="SWARM_DIR", help="The swarm's directory.")
]
_Config = Annotated[Path | None, typer.Option(help="Read this in place of swarm.toml.")]
_Url = Annotated[str | None, typer.Option(envvar="SWARM_URL", help="The broker.")]
_KeyFile = Annotated[
    Path | None, typer.Option(help="The agent's secret key.  [env: SWARM_KEY_FILE]")
]
_Ca = Annotated[
    str | None, typer.Option(metavar="FILE", help="The CA of a TLS broker.  [env: SWARM_CA]")
]
_HarnessDir = Annotated[
    Path | None, typer.Option(help="Holds the journal and the local setting files.")
]
_Hive = Annotated[str | None, typer.Option(help="This machine's name in the header.")]
_Json = Annotated[bool, typer.Option("--json", help="Log a JSON object per line.")]
_MCP_GRACE_SECONDS = 2
"""To store the last answer, as the client leaves."""


@app.callback()
def root() -> None:
    """Run agents of a Hive Swarm on this machine."""


@app.command()
def run(
    context: typer.Context,
    names: Annotated[list[str], typer.Argument(metavar="NAME")],
    swarm_dir: _Dir = None,
    config: _Config = None,
    url: _Url = None,
    key_file: _KeyFile = None,
    ca: _Ca = None,
    key_dir: Annotated[Path | None, typer.Option(help="Holds NAME.key for each agent.")] = None,
    harness_dir: _HarnessDir = None,
    workdir: Annotated[Path | None, typer.Option(help="Where the agent works.")] = None,
    model: Annotated[str | None, typer.Option(help="Unless the swarm sets one.")] = None,
    effort: Annotated[str | None, typer.Option(help="Unless the swarm sets one.")] = None,
    harness: Annotated[str | None, typer.Option(metavar="|".join(SELECTABLE))] = None,
    reply: Annotated[
        bool, typer.Option("--reply", help="Mail the command's answer to those who wrote.")
    ] = False,
    hive: _Hive = None,
    confined_by: Annotated[
        Literal["user", "container"] | None,
        typer.Option(help="It has one of its own, and so a shell even where there is no sandbox."),
    ] = None,
    health_file: Annotated[
        Path | None, typer.Option(help="Touch this every 2 s while it can take mail.")
    ] = None,
    as_json: _Json = False,
) -> None:
    """Run agents until stopped. Flags override the agent's table in swarm.toml.

    For the command harness, end with `-- COMMAND...`.
    """
    from hive_agent.core.spec import Flags, specs
    from hive_agent.process import run_agents

    given = {
        "model": model,
        "effort": effort,
        "harness": harness,
        "reply": reply or None,
        "command": absolute_command(context.obj) or None,
    }
    flags = Flags(
        swarm_dir=swarm_dir,
        config=config,
        url=url,
        key_file=key_file,
        ca=ca,
        key_dir=key_dir,
        harness_dir=harness_dir,
        workdir=workdir,
        hive=hive,
        confined_by=Confinement(confined_by) if confined_by else None,
        overrides={key: value for key, value in given.items() if value is not None},
    )
    agents = specs(names, flags)
    log_to_stderr(as_json=as_json)
    anyio.run(run_agents, agents, health_file)


@app.command()
def mcp(
    name: str,
    swarm_dir: _Dir = None,
    config: _Config = None,
    url: _Url = None,
    key_file: _KeyFile = None,
    ca: _Ca = None,
    harness_dir: _HarnessDir = None,
    hive: _Hive = None,
    as_json: _Json = False,
) -> None:
    """Let an MCP client on standard input and output be an agent.

    For Claude Code: `claude mcp add swarm -- hive-agent mcp NAME`.
    """
    from hive_agent.core.spec import Flags, specs

    flags = Flags(
        swarm_dir=swarm_dir,
        config=config,
        url=url,
        key_file=key_file,
        ca=ca,
        harness_dir=harness_dir,
        hive=hive,
        overrides={"grace_seconds": _MCP_GRACE_SECONDS},
    )
    (spec,) = specs([name], flags)
    from hive_agent.mcp_stdio import serve

    log_to_stderr(as_json=as_json)
    anyio.run(serve, spec)


@app.command()
def keygen(
    name: str,
    swarm_dir: _Dir = None,
    key_file: Annotated[Path | None, typer.Option(help="Not in the swarm's directory.")] = None,
    rotate: Annotated[bool, typer.Option("--rotate", help="Replace the one that it has.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Make an agent's key on this machine, unless it has one, and print its public half."""
    from swarm_wire import keys
    from swarm_wire.client.key_file import read_seed

    name = parse_name(name)
    path = (key_file or SwarmDir.find(swarm_dir).agent_key(name)).absolute()
    if rotate:
        read_seed(path)  # Whatever else is there is not ours to replace.
    if made := rotate or not path.exists():
        write_text(path, keys.new_seed() + "\n")
    public = keys.public_key(read_seed(path))
    if as_json:
        return say_json({"agent": name, "public_key": public, "key_file": str(path), "new": made})
    say(public)
    note(f"The secret half {'is' if made else 'was already'} in {path}. Where swarm.toml is, run:")
    verb = "rotate-key" if rotate else "add-agent"
    return note(f"  swarm-controller {verb} {name} --public-key {public}")


@app.command(hidden=True)
def check(folder: Path, swarm_dir: _Dir = None) -> None:
    """Run checks for the lander, which starts this itself."""
    from hive_agent.tasks.checker import serve

    anyio.run(serve, SwarmDir.find(swarm_dir), folder)


@app.command(hidden=True)
def host(swarm_dir: _Dir = None, as_json: _Json = False) -> None:
    """Run agents for `up`, which starts this itself."""
    from hive_agent import hosting

    log_to_stderr(as_json=as_json)
    anyio.run(hosting.host, SwarmDir.find(swarm_dir))


def main() -> None:
    # Both the names and the command are lists, so the parser cannot tell where one ends.
    arguments = sys.argv[1:]
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    words, command = arguments[:cut], arguments[cut + 1 :]
    run_app(
        app, words, own_stdout=words[:1] in (["mcp"], ["host"]), prog_name="hive-agent", obj=command
    )
