"""Starts an ACP agent in the sandbox, with its preset's configuration, and opens its session."""

import os
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import anyio

from hive_agent.core.agents_files import AgentsFiles
from hive_agent.core.spec import Spec
from hive_agent.harness.acp.declaration import AcpKind
from hive_agent.harness.acp.preset import RELAY, Preset, Start
from hive_agent.harness.acp.process import Broken, Refused
from hive_agent.harness.acp.session import NoSuchModel, Session
from hive_agent.harness.failures import harness_failing
from hive_agent.harness.protocol import Ending, Outcome, Persona
from hive_agent.harness.rules import denied_files
from hive_agent.sandbox.launch import Launch
from hive_agent.sandbox.policy import Needs
from hive_agent.sandbox.sandbox import Sandbox
from swarm_wire import hosts
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_state import Confinement
from swarm_wire.errors import SwarmError

_START_SECONDS = 120
"""It has taken 30 on a loaded machine."""


@dataclass
class Starter:
    spec: Spec
    kind: AcpKind
    preset: Preset
    sandbox: Sandbox
    persona: Persona
    on: Effective
    role: str

    async def start(
        self, files: AgentsFiles, folder: Path, earlier: str | None
    ) -> Session | Outcome:
        """It resumes `earlier` if it can. Raises `SwarmError` or `OSError`."""
        launch, session, is_up = await self._prepare(folder), None, False
        patience = min(self.spec.config.silence_seconds, _START_SECONDS)
        try:
            self._check_hidden(launch)
            start = Start(self.spec, self.on, self.role, folder, launch)
            configured = self.preset.configure(start)
            _write(files, folder, configured.files)
            session = Session(start, configured, self.preset, self.sandbox.kind)
            with anyio.fail_after(patience):
                await session.connect(self.persona)
                await self._open(session, files, earlier)
                await session.choose()
            is_up = session.server_down is None
            return session.server_down or session
        except TimeoutError:
            return harness_failing(f"{self.kind.title} did not start within {patience:g} s")
        except NoSuchModel as error:
            text, mend = f"{self.kind.title} {error}", "choose another with `set-model`"
            return Outcome(Ending.OUTAGE, text, mend=mend, no_such_model=True)
        except Refused as error:
            down = session.server_down if session else None
            return down or harness_failing(f"{self.kind.title} did not start: {error}")
        except Broken as error:
            return harness_failing(f"{self.kind.title} did not start, but {error}")
        finally:
            if not is_up:
                await (session.process if session else launch).close()

    async def _open(self, session: Session, files: AgentsFiles, earlier: str | None) -> None:
        if earlier:
            try:
                await session.open(earlier)
                session.is_resumed = True
                return None
            except Refused as error:
                if session.server_down:
                    raise
                if self.preset.conversation:  # Its files are there, so the cause may pass.
                    problem = f"{self.kind.title} did not resume its conversation: {error}"
                    raise SwarmError(problem, "mend that cause, or run `reset`") from None
        blank, its_files = self.preset.blank_session() or (None, {})
        _write(files, session.start.state, its_files)
        return await session.open(blank)

    async def _prepare(self, folder: Path) -> Launch:
        spec, config = self.spec, self.spec.config
        for program, mend in self.kind.missing_programs(config, spec.swarm, spec.workdir):
            raise SwarmError(f"there is no {program} to run", mend)
        search = config.env.get("PATH", os.environ.get("PATH"))
        program, *arguments = self.kind.command(config)
        command = [program if "/" in program else shutil.which(program, path=search) or program]
        command += arguments
        ports = []
        if self.preset.port_option and self.sandbox.kind is not Confinement.BUBBLEWRAP:
            with socket.create_server(("127.0.0.1", 0)) as free:
                ports.append(free.getsockname()[1])
            command += [self.preset.port_option, str(ports[0])]
        servers = config.mcp_servers.values()
        urls = [urlsplit(server.url) for server in servers if server.url]
        needs = Needs(
            programs=[command, *([one.command, *one.args] for one in servers if one.command)],
            read=[RELAY, *self.preset.scripts],
            own_ports=ports,
            hidden=[*denied_files(spec.workdir, config.deny), *self.preset.to_hide(spec)],
            hosts=[hosts.rule_for(url.hostname, url.port or 443) for url in urls if url.hostname],
        )
        if self.preset.starts_elsewhere:
            command = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(folder), *command]
        return await self.sandbox.prepare(command, needs, model=True)

    def _check_hidden(self, launch: Launch) -> None:
        """The sandbox cannot hide what git tracks."""
        for path in self.preset.to_hide(self.spec):
            if launch.view.why_not(path, to_write=False) is None:
                raise SwarmError(
                    f"{self.kind.title} would run the plugins of {path}",
                    'take them out, or trust them with `setting_sources = ["project"]`',
                )


def _write(files: AgentsFiles, folder: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        files.write(folder / name, [text.encode(errors="replace")])
