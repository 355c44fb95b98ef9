"""The swarm's private CA, and the certificates that it gives to the broker's nodes."""

import base64
import ipaddress
import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_wire.errors import SwarmError

_CA_LIFE = timedelta(days=20 * 365)
_NODE_LIFE = timedelta(days=5 * 365)
_RENEW_WITH = timedelta(days=365)
_SLOW_CLOCKS = timedelta(days=1)
_OTHER_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "crl_sign", "encipher_only", "decipher_only"),
)
_PEM = serialization.Encoding.PEM


def ca_in_one_line(swarm: SwarmDir) -> str:
    """As `--ca` takes it."""
    der = _read_certificate(swarm.ca_certificate).public_bytes(serialization.Encoding.DER)
    return base64.b64encode(der).decode()


def issue(swarm: SwarmDir, folder: Path, names: list[str], *, afresh: bool = False) -> None:
    """Sees that `folder` holds `ca.crt`, and a `node.crt` and `node.key` that are good for
    `names` and for another year. The CA is made on first use."""
    ca, ca_key = _authority(swarm)
    alternatives = x509.SubjectAlternativeName(map(_general_name, dict.fromkeys(names)))
    write_text(folder / "ca.crt", ca.public_bytes(_PEM).decode())
    if not afresh and _still_good(folder, ca, alternatives):
        return
    key = ec.generate_private_key(ec.SECP256R1())
    # Nodes are clients of each other too.
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    certificate = (
        _draft(_name("Hive Swarm broker"), ca.subject, key, _NODE_LIFE)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(alternatives, critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
        .sign(ca_key, hashes.SHA256())
    )
    _write(folder / "node.crt", certificate, folder / "node.key", key)


def _still_good(folder: Path, ca: x509.Certificate, names: x509.SubjectAlternativeName) -> bool:
    with suppress(SwarmError, ValueError, InvalidSignature, x509.ExtensionNotFound):
        certificate = _read_certificate(folder / "node.crt")
        certificate.verify_directly_issued_by(ca)
        return (
            certificate.public_key() == _read_key(folder / "node.key").public_key()
            and certificate.extensions.get_extension_for_class(type(names)).value == names
            and certificate.not_valid_after_utc > datetime.now(UTC) + _RENEW_WITH
        )
    return False


def _authority(swarm: SwarmDir) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    if not swarm.ca_certificate.exists():
        key, name = ec.generate_private_key(ec.SECP256R1()), _name(f"Hive {secrets.token_hex(4)}")
        signs_only = x509.KeyUsage(**dict.fromkeys(_OTHER_USES, False), key_cert_sign=True)
        certificate = (
            _draft(name, name, key, _CA_LIFE)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs_only, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .sign(key, hashes.SHA256())
        )
        _write(swarm.ca_certificate, certificate, swarm.ca_key, key)
    certificate, key = _read_certificate(swarm.ca_certificate), _read_key(swarm.ca_key)
    if certificate.public_key() != key.public_key():
        raise SwarmError(f"{swarm.ca_key} is not the key of {swarm.ca_certificate}", "put it back")
    return certificate, key


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta
) -> x509.CertificateBuilder:
    now, serial = datetime.now(UTC), x509.random_serial_number()
    return x509.CertificateBuilder(
        issuer, subject, key.public_key(), serial, now - _SLOW_CLOCKS, now + life
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(name: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(name))
    return x509.DNSName(name)


def _write(
    path: Path, certificate: x509.Certificate, key_path: Path, key: ec.EllipticCurvePrivateKey
) -> None:
    """The certificate goes last, so that it is never there without its key."""
    plain = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_text(key_path, plain.decode())
    write_text(path, certificate.public_bytes(_PEM).decode())


def _read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except (OSError, ValueError):
        raise SwarmError(f"{path} is missing or is no certificate", "put it back") from None


def _read_key(path: Path) -> ec.EllipticCurvePrivateKey:
    with suppress(OSError, ValueError, TypeError):
        key = serialization.load_pem_private_key(path.read_bytes(), None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key
    raise SwarmError(f"{path} is missing or is not the swarm's kind of key", "put it back")
