"""One agent's sandbox: which kind it has, and how each of its programs is started in it."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec
from hive_agent.gateway.gateway import Gateway, Session
from hive_agent.sandbox import bubblewrap, environment, landlock, policy
from hive_agent.sandbox.launch import Launch
from hive_agent.sandbox.links import follow, within
from hive_agent.sandbox.open_turn import OpenTurns
from hive_agent.sandbox.policy import Access, Needs
from swarm_host import confinement, memory
from swarm_host.config import credentials
from swarm_host.files import read_text
from swarm_wire import hosts
from swarm_wire.agent_state import Confinement
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.errors import SwarmError

_GATEWAY_PORT = 61080
"""On a sandbox's own loopback. It is above those that the kernel gives out."""
_FIRST_PLAIN_PORT = 1024
_ENTER = Path(__file__).with_name("enter.py").resolve()
_ENTER_LANDLOCK = _ENTER.with_name("enter_landlock.py")


class SandboxRefuses(SwarmError):
    """The program was not started, since it would not have been confined as promised."""


class Sandbox:
    def __init__(
        self,
        spec: Spec,
        journal: Journal,
        gateway: Gateway,
        log: Callable[[str], None],
        show: Callable[[Confinement, Alert | None], None],
    ) -> None:
        """`log` is told what it has stopped, and `show` which kind it is."""
        self._spec = spec
        self.gateway = gateway
        self._log = log
        self._show = show
        self.kind = Confinement.OFF
        self._turns = OpenTurns(journal)
        for folder in spec.launch_dir.glob("*"):
            self._turns.end(folder, self._log, crashed=True)
        for left_by_the_last_run in (spec.launch_dir, spec.tmp):
            shutil.rmtree(left_by_the_last_run, ignore_errors=True)
        if "sandbox" in spec.kind.keys:
            self._look()

    def with_spec(self, spec: Spec) -> "Sandbox":
        """For the same agent's work in another folder."""
        other = copy(self)
        other._spec, other._show = spec, lambda *_: None
        other._look()
        return other

    def check(self, *, runs_programs: bool = True) -> None:
        """Raises `SwarmError` if its programs would have to run unconfined."""
        if self.kind is Confinement.NONE:
            confinement.available.cache_clear()  # The operator may have mended it.
            self._look()
        if self.kind is Confinement.NONE and runs_programs:
            alert = self._missing()
            raise SandboxRefuses(alert.text, alert.mend)

    def policy_for(self, needs: Needs) -> policy.Policy | None:
        """None if it runs as the user. Raises `SwarmError`."""
        spec, nests = self._spec, self.kind is Confinement.BUBBLEWRAP
        spec.make_workdir()
        if not self.kind.isolates:
            return None
        path = (os.environ | spec.config.env).get("PATH", os.defpath)
        try:
            for folder in (spec.home, spec.tmp):
                folder.mkdir(mode=0o700, exist_ok=True)
            return policy.build(spec, needs, path, self._turns.agents_own(), nests=nests)
        except SwarmError as error:
            raise SandboxRefuses(error.problem, error.mend) from None
        except OSError as error:
            raise SandboxRefuses(f"cannot make its sandbox: {error}", "mend that") from None

    def shows(self, path: Path) -> bool:
        """Whether the agent's programs can read what a path in its workdir leads to."""
        real = follow(path).real
        if real == path or not (rules := self.policy_for(Needs())):
            return True
        return rules.access(real) is not Access.HIDDEN

    def read_text(self, path: Path, max_bytes: int) -> str:
        """Of a file in its workdir, where the agent may have put a link to any other."""

        def check(descriptor: int) -> None:
            opened = Path(f"/proc/self/fd/{descriptor}") if sys.platform == "linux" else path
            if (real := follow(opened).real) != path and self.kind.isolates:
                rules = self.policy_for(Needs())
                if rules and rules.access(real) is Access.HIDDEN:
                    problem = f"{path} leads to a file that the sandbox hides"
                    raise SwarmError(problem, "copy it, or name its folder in `read_dirs`")

        return read_text(path, max_bytes, check)

    async def prepare(self, program: Sequence[str], needs: Needs, *, model: bool) -> Launch:
        """Call `check` first. With `model`, the program can call that. Raises `SwarmError`."""
        config = self._spec.config
        self._spec.launch_dir.mkdir(mode=0o700, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=self._spec.launch_dir))
        cloud = credentials.cloud_access(config, os.environ) if model else credentials.CloudAccess()
        session = Session(
            self.gateway,
            (*needs.hosts, *cloud.hosts),
            has_a_model=model,
            isolated=self.kind.isolates,
            own_loopback=self.kind is Confinement.BUBBLEWRAP,
        )
        launch = Launch(folder, session, self._turns, self._log)
        try:
            if self.kind is Confinement.BUBBLEWRAP:
                session.port = _GATEWAY_PORT
            elif model or self.kind.isolates:
                session.port = launch.listen_here()
            launch.command = list(program)
            launch.environment = (
                environment.with_a_model(config, session.url_of, isolated=self.kind.isolates)
                if model
                else environment.without_a_model(config)
            )
            if self.kind.isolates:
                launch.environment |= {name: str(path) for name, path in cloud.files.items()}
                files = (*environment.certificate_files(launch.environment), *cloud.files.values())
                self._confine(launch, replace(needs, read=(*needs.read, *files, _ENTER)))
            else:
                self._spec.make_workdir()
        except BaseException:
            await launch.close()
            raise
        return launch

    def _confine(self, launch: Launch, needs: Needs) -> None:
        spec, config, session = self._spec, self._spec.config, launch.session
        launch.policy = rules = self.policy_for(needs)
        assert rules is not None
        rules.entries[launch.folder] = Access.READ
        local = [port for port in hosts.local_ports(session.rules) if port != session.port]
        enter = [str(Path(sys.executable).resolve()), "-I", "-S", str(_ENTER)]
        enter += [str(launch.folder), str(spec.workdir)]
        ports: list[int] = []
        if self.kind is Confinement.BUBBLEWRAP:
            bwrap = confinement.available().bwrap
            if rules.access(Path(bwrap).resolve()) is Access.WRITE or within(
                Path(bwrap), spec.workdir
            ):
                raise SandboxRefuses(f"the agent could replace {bwrap}", "install it elsewhere")
            ports = [session.port, *(port for port in local if port >= _FIRST_PLAIN_PORT)]
            # Only in a user namespace does the kernel count just the sandbox's own processes.
            enter += [",".join(map(str, ports)), str(2 * config.max_processes)]
            prefix = [bwrap, *bubblewrap.arguments(rules, spec.tmp, launch.folder), "--", *enter]
            launch.has_own_tmp = launch.ends_with_its_parent = True
        else:
            file = launch.folder / "rules.json"
            open_ports = [session.port, *local, *needs.own_ports]
            file.write_text(json.dumps(landlock.rules(rules, open_ports)))
            prefix = [*enter, "", "0"] if sys.platform == "linux" else []
            prefix += [sys.executable, "-I", str(_ENTER_LANDLOCK), str(file)]
        launch.command = [*prefix, *launch.command]
        # Or `git add -A` would commit the empty file that stands in for a hidden one.
        names = (re.escape(str(one.relative_to(spec.workdir))) for one in needs.hidden)
        (excludes := launch.folder / "excludes").write_bytes(
            os.fsencode("".join(f"/{one}\n" for one in names))
        )
        tmp = bubblewrap.TMP if launch.has_own_tmp else spec.tmp
        launch.environment |= environment.in_the_sandbox(spec, session.proxy_url, tmp, excludes)
        if sys.platform == "linux":
            memory_mb = config.max_memory_mb or memory.memory_mb() // 2
            launch.await_entry(ports, memory_mb, config.max_processes)

    def _look(self) -> None:
        spec = self._spec
        self.kind = confinement.of_agent(spec.config.sandbox, spec.confined_by)
        lacking = self.kind is Confinement.NONE and spec.kind.starts_programs(spec.config)
        self._show(self.kind, self._missing() if lacking else None)

    def _missing(self) -> Alert:
        found = confinement.available()
        text = f"it has no sandbox, and so runs no command: {found.problem}"
        return Alert(AlertCode.NO_SANDBOX, text, f"{found.mend}; or set `sandbox = false`")
