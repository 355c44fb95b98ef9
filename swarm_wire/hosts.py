"""Rules that name the hosts which an agent may reach, such as `*.example.org` or `localhost:5432`.

A rule is a name, `*.` and a name, `*`, an address or a network. With no port it means 80 and 443.
"""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address

from swarm_wire.errors import InvalidInput

WEB_PORTS = (80, 443)

_RULE = re.compile(r"(?:https?://)?(\[[^]]+\]|[^:]+|[0-9a-f:/]*::[0-9a-f:/]*?)(?::(\d{1,5}))??/?")
# Its last label has a letter first, or a resolver could read `0x7f.1` as an address.
_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}")


def parse_rule(text: str) -> str:
    """As a person typed it, to the one spelling that the other functions take."""
    found = _RULE.fullmatch(text.strip().lower())
    host, port = (found[1].strip("[]").removesuffix("."), found[2]) if found else ("", None)
    named = host == "*" or _NAME.fullmatch(host.removeprefix("*."))
    if not (named or _network(host)) or not 0 < int(port or 1) < 2**16:
        raise InvalidInput(
            f"{text[:80]!r} is not a host",
            "give one like example.org, *.example.org, localhost:5432 or 10.0.0.0/8",
        )
    return _spelt(host, int(port) if port else None)


def is_host(text: str) -> bool:
    """Whether it is one name or one address, and so no pattern."""
    return bool(_NAME.fullmatch(text) or address(text))


def rule_for(host: str, port: int) -> str:
    return _spelt(host, None if port in WEB_PORTS else port)


def allows(rules: Iterable[str], host: str, port: int) -> bool:
    ip = address("127.0.0.1" if host == "localhost" else host)
    for pattern, only_port in map(_split, rules):
        if port not in ((only_port,) if only_port else WEB_PORTS):
            continue
        if ip is None:
            matches = fnmatchcase(host, pattern)
        elif network := _network(pattern):
            matches = ip in network
        else:
            matches = ip.is_loopback if pattern == "localhost" else pattern == "*" and is_public(ip)
        if matches:
            return True
    return False


def local_ports(rules: Iterable[str]) -> list[int]:
    """Those that the rules name on this machine."""
    local = ("localhost", "127.0.0.1")
    return sorted({port for host, port in map(_split, rules) if port and host in local})


def address(text: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        ip = ipaddress.ip_address(text)
        return None if "%" in text else (ip.version == 6 and ip.ipv4_mapped) or ip
    return None


def is_public(ip: IPv4Address | IPv6Address) -> bool:
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    with suppress(ValueError):
        return ipaddress.ip_network(text, strict=False)
    return None


def _spelt(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def _split(rule: str) -> tuple[str, int | None]:
    host, colon, port = rule.rpartition(":")
    return (host.strip("[]"), int(port)) if colon and port.isdecimal() else (rule.strip("[]"), None)
