"""Loads a channel's certificates and key with OpenSSL, as HAProxy will.

The check runs when a user sets them. It is not a validator of the model,
because channels are also read without their secrets, and a stored one must
stay readable as libraries grow stricter.
"""

from collections.abc import Callable, Iterator
import contextlib
import os
import ssl
from typing import NamedTuple

from channelsvc.model import errors
from channelsvc.model.base import quote
from channelsvc.model.intent import pem
from channelsvc.model.intent.http import HttpSettings, Tls

_NOT_CERTIFICATES = "is not a list of PEM certificates"
_CA = "http.tls.ca_certificate"
_NOT_A_KEY = "is not a PEM private key with no passphrase"
_MISMATCHES = (
    "KEY_TYPE_MISMATCH",
    "KEY_VALUES_MISMATCH",
    "NO_CERTIFICATE_ASSIGNED",
)
_WEAKNESSES = {
    "EE_KEY_TOO_SMALL": "its key is too short",
    "CA_KEY_TOO_SMALL": "an issuer's key is too short",
    "CA_MD_TOO_WEAK": "it is signed with a weak digest, such as SHA-1",
}


class _Pair(NamedTuple):
    """The names of a certificate's field and its key's, and of their owner."""

    owner: str
    certificate: str
    key: str


_CLIENT = _Pair("http.tls", "client_certificate", "client_key")
_SERVER = _Pair("http", "certificate", "private_key")


def check(http: HttpSettings | None) -> None:
    """Raise ``Invalid``, naming the field, if either side cannot work."""
    if http:
        check_guest_side(http)
        check_backend_side(http)


def check_guest_side(http: HttpSettings) -> None:
    """Raise ``Invalid`` if the certificate and key cannot be served."""
    if pair := server_file(http):
        _load(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), pair, _SERVER)


def check_backend_side(http: HttpSettings) -> None:
    """Raise ``Invalid`` if ``http.tls`` cannot work."""
    if not (tls := http.tls):
        return
    context(tls)
    if tls.ca_certificate:
        _require_an_authority(tls.ca_certificate)


def ca_file(tls: Tls) -> str | None:
    """Return the CAs for OpenSSL to load, or raise ``Invalid``."""
    if not tls.ca_certificate:
        return None
    return _written(
        pem.authorities, tls.ca_certificate, _CA, _NOT_CERTIFICATES
    )


def client_file(tls: Tls) -> str | None:
    """Return the client's chain followed by its key, or raise ``Invalid``."""
    return _joined(tls.client_certificate, tls.client_key, _CLIENT)


def server_file(http: HttpSettings) -> str | None:
    """Return the chain that guests see and its key, or raise ``Invalid``."""
    pair = _joined(http.certificate, http.private_key, _SERVER)
    if not pair:
        return None
    from channelsvc.model.intent import tls_details

    if not tls_details.is_quick(_server_key(pair)):
        raise errors.Invalid(
            "http.private_key: would make each handshake hold up the host's "
            "other channels; use P-256, P-384, P-521, Ed25519, or ordinary "
            f"RSA of at most {tls_details.MAX_RSA_BITS} bits"
        )
    return pair


def rsa_bits(http: HttpSettings | None) -> int:
    """Return the size of the key that ends guests' TLS; 0 unless it is RSA."""
    from channelsvc.model.intent import tls_details

    key = http and http.private_key and _server_key(http.private_key)
    return tls_details.rsa_bits(key)


def _server_key(text: str) -> object:
    from channelsvc.model.intent import tls_details

    try:
        return tls_details.load_key(text)
    except (ValueError, TypeError):
        raise errors.Invalid(f"http.private_key: {_NOT_A_KEY}") from None


def _joined(chain: str | None, key: str | None, names: _Pair) -> str | None:
    if not (chain or key):
        return None
    if not (chain and key):
        raise errors.Invalid(
            f"{names.owner}: set both {names.certificate} and {names.key}, "
            "or neither"
        )
    field = f"{names.owner}.{names.certificate}"
    return _written(pem.chain, chain, field, _NOT_CERTIFICATES) + _written(
        pem.private_key, key, f"{names.owner}.{names.key}", _NOT_A_KEY
    )


def context(tls: Tls) -> ssl.SSLContext:
    """Return a client's context with these loaded, or raise ``Invalid``."""
    loaded = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authorities := ca_file(tls):
        _trust(loaded, authorities, _CA)
    if client := client_file(tls):
        _load(loaded, client, _CLIENT)
    return loaded


def _load(loaded: ssl.SSLContext, pair: str, names: _Pair) -> None:
    # OpenSSL has one error for a bad certificate and for a bad key.
    scratch = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    _trust(scratch, pem.chain(pair), f"{names.owner}.{names.certificate}")
    try:
        with _in_memory(pair) as path:
            loaded.load_cert_chain(path, password="")
    except ssl.SSLError as error:
        raise errors.Invalid(_pair_fault(error.reason, names)) from None


def _require_an_authority(text: str) -> None:
    """Refuse a file of servers' certificates that others have signed.

    curl trusts one through OpenSSL's partial chains, which HAProxy cannot turn
    on. Finding and trusting the issuer would trust all else that it signs.
    """
    from channelsvc.model.intent import tls_details

    issuers = []
    for data in pem.certificates(text):
        if (issuer := tls_details.issuer_of_end_entity(data)) is None:
            return
        issuers.append(issuer)
    raise errors.Invalid(
        "http.tls.ca_certificate: holds no CA, and a server's own certificate "
        "can be verified alone only if it is self-signed; add the certificate "
        f"of its issuer, {quote(issuers[0])}"
    )


def _written(
    write: Callable[[str], str], text: str, field: str, fault: str
) -> str:
    try:
        return write(text)
    except ValueError as error:
        raise errors.Invalid(f"{field}: {fault}: {error}") from None


def _trust(loaded: ssl.SSLContext, certificates: str, field: str) -> None:
    try:
        with _in_memory(certificates) as path:
            loaded.load_verify_locations(path)
    except ssl.SSLError:
        raise errors.Invalid(
            f"{field}: {_NOT_CERTIFICATES}: one of them is damaged"
        ) from None


def _pair_fault(reason: str, names: _Pair) -> str:
    owner, certificate, key = names
    if reason in _WEAKNESSES:
        return (
            f"{owner}.{certificate}: {_WEAKNESSES[reason]}; issue one "
            "with SHA-256, and an EC key or RSA of 2048 bits or more"
        )
    if reason in _MISMATCHES:
        return (
            f"{owner}.{key}: is not the key of the first certificate in "
            f"{certificate}"
        )
    return f"{owner}.{key}: {_NOT_A_KEY}"


@contextlib.contextmanager
def _in_memory(text: str) -> Iterator[str]:
    """Yield a path for OpenSSL, which wants files; this one is on no disk."""
    with open(os.memfd_create("pem"), "w") as file:
        file.write(text)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
