"""Records how `swarm.toml` and the keys differ from when they were last recorded.

So an edit by hand is recorded too, as by whoever applies it. A value is shown only if it is a
number or is known to be harmless, since almost any text there can hold a secret.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeAlias

from swarm_controller.broker.keyring import PublicKeys
from swarm_controller.store import audit_outbox
from swarm_controller.store.audit import new_record
from swarm_controller.store.secrets_in_text import HIDDEN
from swarm_host.config.schema import SwarmConfig
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_wire.audit_log import AuditRecord
from swarm_wire.codec import decode, encode
from swarm_wire.errors import Undecodable

_Fields: TypeAlias = dict[str, Any]

_HARMLESS = {
    *("harness", "model", "effort", "subagent_models", "reply", "description", "tags", "peers"),
    *("tools", "deny", "allow_hosts", "pass_env", "setting_sources", "public_key", "prices"),
    *("workdir", "harness_dir", "add_dirs", "read_dirs", "claude_path", "system_public_key"),
    *("base", "branch", "workers", "reviewers", "leads", "on"),
    *("host", "addresses", "nodes", "sync_interval"),
}
_AGENT, _KEYS = "agent ", "keys"


def record_changes(swarm: SwarmDir, config: SwarmConfig, keys: PublicKeys, action: str) -> None:
    """Call it under the `membership_lock`, before they take effect."""
    path, now = swarm.audit / "members.json", _things(config, keys)
    earlier: dict[str, _Fields] = {}
    with suppress(FileNotFoundError, Undecodable):  # Then all is recorded as new.
        earlier = decode(path.read_bytes(), dict[str, _Fields])
    if now != earlier:
        audit_outbox.add(swarm, list(_records(action, earlier, now)))
        write_text(path, encode(now).decode())


def _things(config: SwarmConfig, keys: PublicKeys) -> dict[str, _Fields]:
    tables = {
        **{_AGENT + name: one for name, one in config.agents.items()},
        **{f"observer {name}": one for name, one in config.observers.items()},
        **{f"project {name}": one for name, one in config.projects.items()},
        **{f"receiver {name}": one for name, one in config.notify.items()},
        "broker": config.broker,
        "dashboard": config.dashboard,
    }
    things = {
        name: {key: _kept(key, value) for key, value in table.given().items()}
        for name, table in tables.items()
    }
    things[_KEYS] = {
        "controller": keys.controller,
        "system": keys.system,
        **{_AGENT + name: key for name, key in keys.agents.items()},
        **{f"observer {name}": key for name, key in keys.observers.items()},
    }
    return decode(encode(things), dict[str, _Fields])


def _kept(key: str, value: object) -> object:
    """A digest shows that a value has changed. It stays on this machine."""
    if key in _HARMLESS or isinstance(value, int | float):
        return value
    return HIDDEN + hashlib.sha256(encode(value)).hexdigest()


def _records(
    action: str, earlier: dict[str, _Fields], now: dict[str, _Fields]
) -> Iterator[AuditRecord]:
    alike = defaultdict[bytes, list[str]](list)
    for name in dict.fromkeys([*now, *earlier]):
        if (old := earlier.get(name)) == (new := now.get(name)):
            continue
        before, after = _differing(old, new), _differing(new, old)
        if name.startswith(_AGENT):
            alike[encode([before, after])].append(name.removeprefix(_AGENT))
        else:
            agents = [one.removeprefix(_AGENT) for one in after or () if one.startswith(_AGENT)]
            yield new_record(action, agents, about=name, before=before, after=after)
    for change, agents in alike.items():
        before, after = decode(change, list[_Fields | None])
        yield new_record(action, agents, before=before, after=after)


def _differing(side: _Fields | None, other: _Fields | None) -> _Fields | None:
    if side is None:
        return None
    other = other or {}
    values = {key: side.get(key) for key in {**side, **other} if side.get(key) != other.get(key)}
    return {key: HIDDEN if str(one).startswith(HIDDEN) else one for key, one in values.items()}
