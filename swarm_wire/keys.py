"""NATS user keys: a secret seed, and the public key that the broker's config names."""

import base64
import binascii
import secrets

import nkeys

from swarm_wire.errors import InvalidInput


def new_seed() -> str:
    seed: bytes = nkeys.encode_seed(secrets.token_bytes(32), nkeys.PREFIX_BYTE_USER)
    return seed.decode()


def public_key(seed: str) -> str:
    public: bytes = nkeys.from_seed(bytearray(seed.encode())).public_key
    return public.decode()


def is_seed(text: str) -> bool:
    return len(text) == 58 and text.startswith("SU") and _checksum_holds(text)


def check_public_key(text: str) -> str:
    key = text.strip()
    if key.startswith("SU"):
        raise InvalidInput("that is a secret seed", "give its public key, which begins with U")
    if not (len(key) == 56 and key.startswith("U") and _checksum_holds(key)):
        raise InvalidInput("that is not a NATS user's public key (56 characters, the first a U)")
    return key


def _checksum_holds(text: str) -> bool:
    try:
        raw = base64.b32decode(text + "=" * (-len(text) % 8))
    except ValueError:
        return False
    return binascii.crc_hqx(raw[:-2], 0) == int.from_bytes(raw[-2:], "little")
