"""The field station's secrets. Each is made once and kept, so that the drone's settings outlast a restart."""

import os
import secrets
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from crackwatch.errors import CrackwatchError


def secret(path: Path, make: Callable[[], str] = lambda: secrets.token_hex(10)) -> str:
    if not path.exists() or not path.read_text("utf-8-sig").strip():
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(make())
    return path.read_text("utf-8-sig").strip()


def _self_signed() -> str:
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=crackwatch station")
    draft = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), datetime(1970, 1, 2), datetime(9999, 1, 1)
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (draft.sign(key, hashes.SHA256()).public_bytes(pem) + private).decode()


def fingerprint(identity: Path) -> str:
    """Of the broker's certificate, which shares that file with its key."""
    try:
        certificate = x509.load_pem_x509_certificate(secret(identity, _self_signed).encode())
    except ValueError as error:
        raise CrackwatchError(f"{identity} holds no certificate; delete it for a new one") from error
    return certificate.fingerprint(hashes.SHA256()).hex()
