"""The keys in a swarm's directory."""

from dataclasses import dataclass
from pathlib import Path

from swarm_host.config.schema import SwarmConfig
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_wire import keys
from swarm_wire.client.key_file import read_seed
from swarm_wire.errors import SwarmError


@dataclass(frozen=True)
class PublicKeys:
    controller: list[str]
    """Two while it is being rotated. The same goes for `system`."""
    system: list[str]
    agents: dict[str, str | None]
    """None for one whose key file cannot be read. The same goes for `observers`."""
    observers: dict[str, str | None]
    warnings: list[str]
    """One for each of those."""


def public_keys(swarm: SwarmDir, config: SwarmConfig) -> PublicKeys:
    """Makes a key for each member that has neither a key file nor a `public_key`."""
    holders: dict[str, str] = {}
    warnings: list[str] = []

    def unique(holder: str, key: str) -> str:
        if holders.setdefault(key, holder) != holder:
            raise SwarmError(f"{holder} has the same key as {holders[key]}", "give each its own")
        return key

    def key_of(holder: str, path: Path, declared: str | None = None) -> str:
        return unique(holder, declared or _key_in(path))

    def member_key(holder: str, path: Path, declared: str | None) -> str | None:
        try:
            key = declared or _key_in(path)
        except SwarmError as error:
            mend = "put it back, or delete it to get a new one, and run `apply`"
            warnings.append(f"{holder} cannot connect: {error.problem}; {mend}")
            return None
        return unique(holder, key)

    def with_successor(holder: str, path: Path, declared: str | None) -> list[str]:
        coming = [key_of(holder, successor(path))] if successor(path).exists() else []
        return [key_of(holder, path, declared), *coming]

    own = config.controller
    return PublicKeys(
        with_successor("the controller", swarm.controller_key, own.public_key),
        with_successor("the system account", swarm.system_key, own.system_public_key),
        {
            name: member_key(f"agent {name}", swarm.agent_key(name), agent.public_key)
            for name, agent in config.agents.items()
        },
        {
            name: member_key(f"observer {name}", swarm.observer_key(name), observer.public_key)
            for name, observer in config.observers.items()
        },
        warnings,
    )


def _key_in(path: Path) -> str:
    try:
        if not path.exists():
            make_key(path)
    except OSError as error:
        raise SwarmError(f"cannot make the key file {path}: {error.strerror}") from None
    return keys.public_key(read_seed(path))


def key_files(swarm: SwarmDir, config: SwarmConfig) -> list[Path]:
    """Those that the directory should hold."""
    declared = {
        swarm.controller_key: config.controller.public_key,
        swarm.system_key: config.controller.system_public_key,
        **{swarm.agent_key(name): one.public_key for name, one in config.agents.items()},
        **{swarm.observer_key(name): one.public_key for name, one in config.observers.items()},
    }
    return [path for path, public_key in declared.items() if public_key is None]


def make_key(path: Path) -> None:
    write_text(path, keys.new_seed() + "\n")


def successor(path: Path) -> Path:
    return path.with_name(f"{path.name}.next")
