"""`hive-agent`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import anyio
import typer

from swarm_host.layout import typed_command
from swarm_host.terminal import log_to_stderr, run_app

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False)

_Dir = Annotated[
    Path | None, typer.Option("--dir", envvar="SWARM_DIR", help="The swarm's directory.")
]
_Config = Annotated[Path | None, typer.Option(help="Read this in place of swarm.toml.")]
_Url = Annotated[str | None, typer.Option(envvar="SWARM_URL", help="The broker.")]
_KeyFile = Annotated[
    Path | None, typer.Option(help="The agent's secret key.  [env: SWARM_KEY_FILE]")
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
    key_dir: Annotated[Path | None, typer.Option(help="Holds NAME.key for each agent.")] = None,
    harness_dir: _HarnessDir = None,
    workdir: Annotated[Path | None, typer.Option(help="Where the agent works.")] = None,
    model: Annotated[str | None, typer.Option(help="Unless the swarm sets one.")] = None,
    effort: Annotated[str | None, typer.Option(help="Unless the swarm sets one.")] = None,
    harness: Annotated[str | None, typer.Option(metavar="claude|command|api")] = None,
    reply: Annotated[
        bool, typer.Option("--reply", help="Mail the command's answer to those who wrote.")
    ] = False,
    hive: _Hive = None,
    as_json: _Json = False,
) -> None:
    """Run agents until stopped. Flags override the agent's table in swarm.toml.

    For the command harness, end with `-- COMMAND...`.
    """
    from hive_agent.process import run_agents
    from hive_agent.spec import Flags, specs

    given = {
        "model": model,
        "effort": effort,
        "harness": harness,
        "reply": reply or None,
        "command": typed_command(context.obj) or None,
    }
    flags = Flags(
        swarm_dir=swarm_dir,
        config=config,
        url=url,
        key_file=key_file,
        key_dir=key_dir,
        harness_dir=harness_dir,
        workdir=workdir,
        hive=hive,
        overrides={key: value for key, value in given.items() if value is not None},
    )
    agents = specs(names, flags)
    log_to_stderr(as_json=as_json)
    anyio.run(run_agents, agents)


@app.command()
def mcp(
    name: str,
    swarm_dir: _Dir = None,
    config: _Config = None,
    url: _Url = None,
    key_file: _KeyFile = None,
    harness_dir: _HarnessDir = None,
    hive: _Hive = None,
    as_json: _Json = False,
) -> None:
    """Let an MCP client on standard input and output be an agent.

    For Claude Code: `claude mcp add swarm -- hive-agent mcp NAME`.
    """
    from hive_agent.spec import Flags, specs

    flags = Flags(
        swarm_dir=swarm_dir,
        config=config,
        url=url,
        key_file=key_file,
        harness_dir=harness_dir,
        hive=hive,
        overrides={"grace_seconds": _MCP_GRACE_SECONDS},
    )
    (spec,) = specs([name], flags)
    from hive_agent.mcp_stdio import serve

    log_to_stderr(as_json=as_json)
    anyio.run(serve, replace(spec, over_mcp=True))


def main() -> None:
    # Both the names and the command are lists, so the parser cannot tell where one ends.
    arguments = sys.argv[1:]
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    run_app(app, prog_name="hive-agent", args=arguments[:cut], obj=arguments[cut + 1 :])
