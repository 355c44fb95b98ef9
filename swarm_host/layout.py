"""Where things are in a swarm's directory."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from swarm_wire.errors import BrokerAway, InvalidInput


def expand_home(path: str | os.PathLike[str]) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise InvalidInput(
            f"{path} names no user's home", "did you mean to begin with ~/?"
        ) from None


def absolute_command(words: list[str]) -> list[str]:
    """A command runs in the agent's workdir, but `./bot.sh` was typed in this one."""
    if words and "/" in words[0] and Path(words[0]).exists():
        return [str(Path(words[0]).absolute()), *words[1:]]
    return words


@dataclass(frozen=True)
class SwarmDir:
    root: Path

    @classmethod
    def find(cls, given: str | os.PathLike[str] | None = None) -> Self:
        state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
        chosen = given or os.environ.get("SWARM_DIR") or Path(state, "hive-swarm")
        return cls(expand_home(chosen).resolve())

    @property
    def config(self) -> Path:
        return self.root / "swarm.toml"

    @property
    def config_before_restore(self) -> Path:
        return self.root / "swarm.toml.before-restore"

    @property
    def keys(self) -> Path:
        return self.root / "keys"

    @property
    def controller_key(self) -> Path:
        return self.keys / "controller.key"

    @property
    def system_key(self) -> Path:
        """Lets the controller tell the broker to read its config again."""
        return self.keys / "system.key"

    @property
    def ca_key(self) -> Path:
        return self.keys / "ca.key"

    @property
    def ca_certificate(self) -> Path:
        return self.keys / "ca.crt"

    def agent_key(self, agent: str) -> Path:
        return self.keys / "agents" / f"{agent}.key"

    def observer_key(self, observer: str) -> Path:
        return self.keys / "observers" / f"{observer}.key"

    @property
    def broker(self) -> Path:
        return self.root / "broker"

    def node(self, name: str) -> Path:
        return self.broker / "nodes" / name

    @property
    def url_file(self) -> Path:
        return self.broker / "url"

    @property
    def applied_config(self) -> Path:
        """`swarm.toml` as of the last `apply`. `up` runs this, so a half-made edit harms nobody."""
        return self.broker / "applied.toml"

    @property
    def unfinished_apply(self) -> Path:
        """While it exists, the broker may hold settings that `applied_config` does not."""
        return self.broker / "applying"

    @property
    def finished_reloads(self) -> Path:
        """When the broker last read its config, if a command of ours saw that through."""
        return self.broker / "reloaded"

    @property
    def audit(self) -> Path:
        """Records that wait for the broker, and the members as they were last recorded."""
        return self.broker / "audit"

    @property
    def up_lock(self) -> Path:
        return self.broker / "up.lock"

    @property
    def up_pipe(self) -> Path:
        """A named pipe, through which `down` reaches `up`."""
        return self.broker / "up.pipe"

    @property
    def up_log(self) -> Path:
        """Of `up --detach`."""
        return self.broker / "up.log"

    @property
    def notify(self) -> Path:
        return self.root / "notify"

    @property
    def membership_lock(self) -> Path:
        return self.broker / "membership.lock"

    @property
    def dashboard(self) -> Path:
        return self.root / "dashboard"

    def project(self, name: str) -> Path:
        """Has its mirror, and the clones that are checked as tasks land."""
        return self.root / "projects" / name

    def mirror(self, project: str) -> Path:
        return self.project(project) / "mirror.git"

    def harness_dir(self, agent: str) -> Path:
        return self.root / "harness" / agent

    @property
    def hive_queue(self) -> Path:
        """Has a file for each harness process that runs, or waits to. No agent has this name."""
        return self.root / "harness" / ".queue"

    def workdir(self, agent: str, named: str | None = None) -> Path:
        """`named` is its `workdir` in `swarm.toml`."""
        return self.resolve(named) if named else self.root / "work" / agent

    @property
    def private(self) -> list[Path]:
        """What no model may touch, even if its workdir holds the whole swarm."""
        configs = [self.config, self.config_before_restore]
        folders = [self.keys, self.broker, self.dashboard, self.notify, self.root / "projects"]
        return [*configs, *folders, self.root / "harness"]

    def resolve(self, path: str) -> Path:
        """A path as `swarm.toml` means it."""
        return self.root / expand_home(path)

    def url(self) -> str:
        """Where the broker last listened. No address is ever guessed."""
        try:
            return self.url_file.read_text().strip()
        except OSError:
            raise BrokerAway(
                f"no broker was ever started for {self.root}",
                "run `swarm-controller up`, or give --dir or --url",
            ) from None
