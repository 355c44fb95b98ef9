"""Puts a backup's `swarm.toml` and keys back.

A member that is here keeps the key that it has. It may have got that one because the backup's had
leaked.
"""

from contextlib import suppress
from pathlib import Path

from swarm_controller.broker.keyring import key_files, public_keys
from swarm_controller.members.config_edit import save, with_public_key, with_tables_of
from swarm_host.config.loading import config_text, load_config, parse_config
from swarm_host.config.schema import SwarmConfig
from swarm_host.files import replacing, write_text
from swarm_host.layout import SwarmDir
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed

_OF_THIS_DEPLOYMENT = ("broker", "controller", "dashboard", "notify")
_GROUPS = ("agents", "observers")


def own_keys_back(swarm: SwarmDir, saved: dict[str, str]) -> list[str]:
    """Those that the controller needs in order to reach the broker. Returns any warnings."""
    own = [swarm.controller_key, swarm.system_key, swarm.ca_key, swarm.ca_certificate]
    return _keys_back(swarm, saved, own)


def members_back(swarm: SwarmDir, saved: dict[str, str]) -> list[str]:
    """Returns any warnings."""
    present = _readable(swarm)
    text, warnings = saved["swarm.toml"], []
    if present and (present_text := config_text(swarm.config)):
        text = _with_keys_of(present, with_tables_of(present_text, text, _OF_THIS_DEPLOYMENT))
    config = parse_config(text, swarm.config)
    if present is None or config_text(swarm.config) != text:
        if present is None or present.agents:
            with replacing(swarm.config_before_restore) as copy:
                copy.write(swarm.config.read_bytes())
            warnings.append(f"the swarm.toml that was here is now {swarm.config_before_restore}")
        save(swarm.config, text)
    if present and present.agents:
        back = [n for g in _GROUPS for n in getattr(config, g) if n not in getattr(present, g)]
        if back:
            warnings.append(
                f"these had been removed, and may have their old keys again: {listed(back)}; "
                "use `rotate-key` if you do not trust those"
            )
    own = (swarm.controller_key, swarm.system_key)
    warnings += _keys_back(swarm, saved, [p for p in key_files(swarm, config) if p not in own])
    if new := [_name(swarm, path) for path in key_files(swarm, config) if not path.exists()]:
        warnings.append(f"these keys are new; replace any copy that is elsewhere: {listed(new)}")
    if (config.broker.tls or config.broker.nodes) and not swarm.ca_certificate.exists():
        warnings.append("the CA will be a new one, so each hive needs its new certificate")
    public_keys(swarm, config)
    return warnings


def _readable(swarm: SwarmDir) -> SwarmConfig | None:
    """The file's being damaged may be the reason for the restore."""
    with suppress(SwarmError):
        return load_config(swarm.config)
    return None


def _with_keys_of(present: SwarmConfig, text: str) -> str:
    backed_up = parse_config(text, Path("the backup's swarm.toml"))
    for group in _GROUPS:
        members = getattr(backed_up, group)
        for name, member in getattr(present, group).items():
            if name in members and members[name].public_key != member.public_key:
                text = with_public_key(text, group, name, member.public_key)
    return text


def _keys_back(swarm: SwarmDir, saved: dict[str, str], paths: list[Path]) -> list[str]:
    kept = []
    for path in paths:
        secret = saved.get(_name(swarm, path))
        if secret and not path.exists():
            write_text(path, secret)
        elif secret and path.read_bytes() != secret.encode():
            kept.append(_name(swarm, path))
    differ = f"these differ from the backup's, and were left as they are: {listed(kept)}"
    return [differ] if kept else []


def _name(swarm: SwarmDir, path: Path) -> str:
    return str(path.relative_to(swarm.root))
