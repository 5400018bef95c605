"""Checks of a channel's certificates and key, run when a user sets them.

They are not validators of the model, because channels are also read without
their secrets, and a stored one must stay readable as libraries grow stricter.
"""

from cryptography import exceptions, x509
from cryptography.hazmat.primitives import serialization

from channelsvc.model import errors
from channelsvc.model.intent.http import HttpSettings


def check(http: HttpSettings | None) -> None:
    """Raise ``Invalid``, naming the field, if ``http.tls`` cannot work."""
    if not (http and (tls := http.tls)):
        return
    if tls.ca_certificate:
        _certificates("ca_certificate", tls.ca_certificate)
    if not (tls.client_certificate and tls.client_key):
        if tls.client_certificate or tls.client_key:
            raise errors.Invalid(
                "http.tls: set both client_certificate and client_key, or "
                "neither"
            )
        return
    leaf, *_ = _certificates("client_certificate", tls.client_certificate)
    try:
        # Testing a large RSA key's primes would take minutes.
        key = serialization.load_pem_private_key(
            tls.client_key.encode(), None, unsafe_skip_rsa_key_validation=True
        )
        matches = key.public_key() == leaf.public_key()
    except (ValueError, TypeError, exceptions.UnsupportedAlgorithm):
        raise errors.Invalid(
            "http.tls.client_key: is not a PEM private key with no passphrase"
        ) from None
    if not matches:
        raise errors.Invalid(
            "http.tls.client_key: is not the key of the first certificate in "
            "client_certificate"
        )


def _certificates(field: str, pem: str) -> list[x509.Certificate]:
    if "PRIVATE KEY-----" in pem:
        raise errors.Invalid(
            f"http.tls.{field}: holds a private key, which the API would "
            "show; put a key in client_key only"
        )
    try:
        return x509.load_pem_x509_certificates(pem.encode())
    except (ValueError, x509.InvalidVersion):
        raise errors.Invalid(
            f"http.tls.{field}: is not a list of PEM certificates"
        ) from None
