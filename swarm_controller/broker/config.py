"""Renders the server's config. Every value is written as JSON, so none can be read as syntax."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swarm_controller.broker.address import Address
from swarm_controller.broker.keyring import PublicKeys
from swarm_controller.broker.nodes import Node
from swarm_host.config.servers import BrokerConfig
from swarm_wire import grants
from swarm_wire.grants import HUB, Grant
from swarm_wire.swarm_directory import Directory

_SYSTEM = "SYS"


def server(broker: BrokerConfig, node: Node, tls_dir: Path) -> str:
    """All but the accounts: the part that only a restart can change."""
    tls = {"cert_file": str(tls_dir / "node.crt"), "key_file": str(tls_dir / "node.key")}
    options: dict[str, object] = {
        "listen": str(node.listen),
        "max_payload": 8 * 2**20,
        # A dead agent holds its one connection until it has missed these.
        "ping_interval": "5s",
        "ping_max": 2,
        "jetstream": {"store_dir": str(node.home / "data"), "sync_interval": broker.sync_interval},
    }
    if broker.tls:
        options["tls"] = tls
    if node.name and node.cluster_port:
        routes = [Address(one.address, one.cluster_port) for one in broker.nodes.values()]
        options["server_name"] = node.name
        options["cluster"] = {
            "name": "hive-swarm",
            "listen": str(Address(broker.host, node.cluster_port)),
            "routes": [route.url("nats") for route in routes],
            # A route has no account, so whoever may open one may do anything. Each end must show a
            # certificate of the swarm's CA.
            "tls": tls | {"ca_file": str(tls_dir / "ca.crt")},
        }
    return _render(**options)


@dataclass(frozen=True)
class Accounts:
    text: str
    marker: str
    """An empty account named for a digest of the others, to tell which config a broker has."""
    warnings: list[str]


def accounts(directory: Directory, keys: PublicKeys, broker: BrokerConfig) -> Accounts:
    exports: list[dict[str, str]] = [{"service": subject} for subject in grants.SERVICES]
    exports.append({"service": grants.PULLS, "response_type": "stream"})
    exports += [{"stream": subject} for subject in grants.STREAMS]
    # On the account and not the server, so that it can be raised with no restart.
    limit = broker.max_storage_mb and {"max_file": broker.max_storage_mb * broker.replicas * 2**20}
    table: dict[str, Any] = {
        _SYSTEM: {"users": [{"nkey": key} for key in keys.system]},
        HUB: {
            "jetstream": limit or "enabled",
            "users": [{"nkey": key} for key in keys.controller],
            "exports": exports,
        },
    }
    # A cluster still counts the connections of a crashed node: see `client.single_instance`.
    connections = 1 if broker.replicas == 1 else 32
    for agent, grant in grants.agent_grants(directory):
        account = _account(keys.agents[agent], grant, grant.replies)
        table[f"AGENT_{agent}"] = account | {"limits": {"max_connections": connections}}
    for observer, key in keys.observers.items():
        table[f"OBSERVER_{observer}"] = _account(key, grants.observer_grant())
    # A line for each. Indenting would take most of the time, and double what the server parses.
    lines = "".join(f"{_json(name)}: {_json(table[name])},\n" for name in sorted(table))
    marker = f"CONFIG_{hashlib.sha256(lines.encode()).hexdigest()[:16]}"
    text = f"{_render(system_account=_SYSTEM)}accounts: {{\n{lines}{marker}: {{}}\n}}\n"
    return Accounts(text, marker, keys.warnings)


def _account(key: str | None, grant: Grant, *own: str) -> dict[str, Any]:
    """`own` are subjects on which its connections may talk to each other."""
    permissions = {
        "publish": {"allow": [*grant.publish, *own]} | ({"deny": grant.deny} if grant.deny else {}),
        "subscribe": {"allow": [grant.replies, *grant.follow]},
    }
    imports = [
        {kind: {"account": HUB, "subject": theirs}} | ({"to": ours} if ours != theirs else {})
        for kind, subjects in (("service", grant.publish), ("stream", grant.follow))
        for ours, theirs in subjects.items()
    ]
    users = [{"nkey": key, "permissions": permissions}] if key else []
    return {"users": users, "imports": imports}


def _render(**options: object) -> str:
    return "".join(f"{name}: {_json(value, indent=1)}\n" for name, value in options.items())


def _json(value: object, indent: int | None = None) -> str:
    # The server's parser does not know JSON's \u escapes.
    return json.dumps(value, indent=indent, ensure_ascii=False)
