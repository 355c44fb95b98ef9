"""Writes the files that the broker's servers read."""

from pathlib import Path

from swarm_controller.broker import config as broker_config
from swarm_controller.broker.keyring import PublicKeys, public_keys
from swarm_controller.broker.nodes import Node, certified_names
from swarm_host.config.schema import SwarmConfig
from swarm_host.config.servers import BrokerConfig
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir

SERVER = "nats.conf"
_ACCOUNTS = "accounts.conf"


def write(swarm: SwarmDir, config: SwarmConfig, node: Node, tls_dir: Path | None = None) -> Path:
    """The accounts are in a file of their own, which `apply` writes again. With a `tls_dir`, the
    certificates are there already."""
    if tls_dir is None:
        certify(swarm, config.broker, node)
    write_text(node.folder / _ACCOUNTS, accounts_of(swarm, config).text)
    server = broker_config.server(config.broker, node, tls_dir or node.home)
    write_text(node.folder / SERVER, f"{server}include ./{_ACCOUNTS}\n")
    return node.folder / SERVER


def whole(swarm: SwarmDir, config: SwarmConfig, node: Node) -> str:
    """The same in one text. Only the certificates are written."""
    certify(swarm, config.broker, node)
    return broker_config.server(config.broker, node, node.home) + accounts_of(swarm, config).text


def write_accounts(
    swarm: SwarmDir, config: SwarmConfig, keys: PublicKeys
) -> broker_config.Accounts:
    accounts = broker_config.accounts(config.directory(), keys, config.broker)
    for folder in list(map(swarm.node, config.broker.nodes)) or [swarm.broker]:
        write_text(folder / _ACCOUNTS, accounts.text)
    return accounts


def accounts_of(swarm: SwarmDir, config: SwarmConfig) -> broker_config.Accounts:
    return broker_config.accounts(config.directory(), public_keys(swarm, config), config.broker)


def certify(swarm: SwarmDir, broker: BrokerConfig, node: Node, *, afresh: bool = False) -> None:
    """Nodes of a cluster always need certificates, since that is how they know each other."""
    if broker.tls or broker.nodes:
        from swarm_controller.broker import certificates

        certificates.issue(swarm, node.folder, certified_names(node, broker), afresh=afresh)
