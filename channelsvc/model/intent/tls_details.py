"""What ``ssl`` cannot tell of a key or a certificate.

Import it only where it is used: ``cryptography`` adds 8 MB to an agent, which
has no need of it until a channel ends guests' TLS.
"""

from cryptography import exceptions, x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from channelsvc.model.intent import pem

MAX_RSA_BITS = 4096
_CURVES = ec.SECP256R1, ec.SECP384R1, ec.SECP521R1


def load_key(text: str) -> object:
    """Return a PEM private key, or None if its algorithm is unknown.

    :raises ValueError: or ``TypeError``, if it is damaged or encrypted.
    """
    try:
        # Testing the primes would itself be as slow as a user liked.
        return serialization.load_pem_private_key(
            pem.private_key(text).encode(),
            None,
            unsafe_skip_rsa_key_validation=True,
        )
    except exceptions.UnsupportedAlgorithm:
        return None


def rsa_bits(key: object) -> int:
    """Return a key's size; 0 unless it is RSA."""
    return key.key_size if isinstance(key, rsa.RSAPrivateKey) else 0


def is_quick(key: object) -> bool:
    """Tell whether signing takes no longer than with the usual keys."""
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return isinstance(key.curve, _CURVES)
    if not isinstance(key, rsa.RSAPrivateKey):
        return isinstance(key, ed25519.Ed25519PrivateKey)
    # OpenSSL computes with whatever numbers the file holds.
    own, bits = key.private_numbers(), key.key_size
    halves = own.p, own.q, own.dmp1, own.dmq1, own.iqmp
    return (
        bits <= MAX_RSA_BITS
        and own.public_numbers.e < 2**32
        and own.d.bit_length() <= bits
        and max(halves).bit_length() <= bits // 2 + 64
    )


def issuer_of_end_entity(data: bytes) -> str | None:
    """Return None for a certificate that may end a chain."""
    try:
        certificate = x509.load_der_x509_certificate(data)
        signs = any(
            getattr(each.value, "ca", False)
            or getattr(each.value, "key_cert_sign", False)
            for each in certificate.extensions
        )
        if signs or certificate.issuer == certificate.subject:
            return None
        return certificate.issuer.rfc4514_string()
    except Exception:  # It is stricter than OpenSSL, with many error types.
        return None
