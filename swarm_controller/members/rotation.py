"""Replacing the controller's own keys and the broker's certificates, while the swarm runs."""

from swarm_controller.broker import files
from swarm_controller.broker.keyring import make_key, successor
from swarm_controller.broker.nodes import settled_nodes
from swarm_controller.broker.system import ConfigDiffers
from swarm_controller.members import applying
from swarm_controller.store import audit_outbox
from swarm_controller.store.access import Access
from swarm_controller.store.audit import new_record
from swarm_host.config.schema import ControllerConfig, SwarmConfig
from swarm_wire.errors import SwarmError

_ACTION = "rotate-key"
_INSTALL = "install the output of `swarm-controller broker-config`"


async def rotate_controller(access: Access, config: SwarmConfig) -> list[str]:
    """The broker takes the old keys and the new for a moment, so that no crash locks us out."""
    swarm = access.swarm
    if config.controller != ControllerConfig() or access.key_file != swarm.controller_key:
        raise SwarmError(
            f"the controller's keys are not those in {swarm.keys}",
            "make new ones with `hive-agent keygen`, and put their public "
            "halves under [controller]",
        )
    paths = (swarm.controller_key, swarm.system_key)
    for path in paths:
        if not successor(path).exists():
            make_key(successor(path))
    try:
        await applying.install_accounts(access, config, _ACTION)
    except ConfigDiffers:
        raise ConfigDiffers("the new keys are made", f"{_INSTALL}, then run this again") from None
    for path in paths:
        successor(path).replace(path)
    try:
        return await applying.install_accounts(access, config, _ACTION)
    except ConfigDiffers:
        raise ConfigDiffers("the old keys still work", f"{_INSTALL}, then run `apply`") from None


async def rotate_certificates(access: Access, config: SwarmConfig) -> list[str]:
    """The CA stays, so no hive needs to be told."""
    swarm, broker = access.swarm, config.broker
    if not ((broker.tls or broker.nodes) and swarm.ca_certificate.exists()):
        raise SwarmError(
            f"there is no CA in {swarm.keys}", "set tls = true, and restart the broker"
        )
    nodes = settled_nodes(swarm, broker)
    audit_outbox.add(swarm, [new_record(_ACTION, about="the broker's certificates")])
    for node in nodes:
        files.certify(swarm, broker, node, afresh=True)
    still_good = (
        "an old certificate stays good until it expires; if its key has leaked, make a new CA"
    )
    return [still_good, *await applying.install_accounts(access, config, _ACTION)] + [
        f"copy node.crt and node.key from {node.folder} to {node.name}, then run `apply`"
        for node in nodes
        if node.home != node.folder
    ]
