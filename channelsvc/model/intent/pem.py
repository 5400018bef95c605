"""Reads PEM text as people save and paste it, and writes it for OpenSSL.

A channel keeps the text as it was given, unless a key is among certificates.
The API's check, HAProxy and the agent's probes all load what is written here,
so they agree on it.
"""

import base64
from collections.abc import Iterator
import re

# A block may be indented, or follow another with no line break. After any
# other text it is commented out.
_BEGIN = re.compile(
    r"(?:^|(?<=-----))(?:[^\S\n]|\ufeff)*-----BEGIN ([A-Z0-9 ]+)-----",
    re.MULTILINE,
)
_TRUSTED = "TRUSTED CERTIFICATE"
_CERTIFICATES = ("CERTIFICATE", "X509 CERTIFICATE", _TRUSTED)
_KEYS = tuple(f"{kind}PRIVATE KEY" for kind in ("", "RSA ", "EC ", "DSA "))
# Even one that is encrypted, cut short or commented out.
_ANY_KEY = re.compile(r"PRIVATE KEY( BLOCK)?-----")
# OpenSSL's X509_CERT_AUX that trusts a certificate for serverAuth.
_TRUSTED_FOR_SERVERS = bytes.fromhex("300c300a06082b06010505070301")
_COLUMNS = 64


def authorities(text: str) -> str:
    """Return a CA file in which every certificate ends a chain, as for curl.

    OpenSSL otherwise wants a self-signed root, and HAProxy has no setting
    for partial chains.

    :raises ValueError: as do the others, if there is no such block or one is
        damaged.
    """
    return "".join(
        _write(_TRUSTED, data + _TRUSTED_FOR_SERVERS * (label != _TRUSTED))
        for label, data in _read(text, _CERTIFICATES)
    )


def chain(text: str) -> str:
    """Return the certificates alone, in their order."""
    return "".join(_write(*block) for block in _read(text, _CERTIFICATES))


def without_keys(text: str) -> str:
    """Return text that holds no key as it is, and else its certificates.

    Comments go too, since OpenSSL can print a key's numbers beside it.
    """
    return chain(text) if _ANY_KEY.search(text) else text


def certificates(text: str) -> list[bytes]:
    """Return each certificate in DER, with any trust settings after it."""
    return [data for _, data in _read(text, _CERTIFICATES)]


def private_key(text: str) -> str:
    """Return the first private key that has no passphrase."""
    return _write(*next(_read(text, _KEYS)))


def _read(text: str, labels: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
    text, found = text.replace("\r\n", "\n").replace("\r", "\n"), False
    for begin in _BEGIN.finditer(text):
        if (label := begin[1]) not in labels:
            continue
        end = text.find("-----", begin.end())
        try:
            if not text.startswith(f"-----END {label}-----", end):
                raise ValueError
            digits = "".join(text[begin.end() : end].split())
            data = base64.b64decode(digits, validate=True)
        except ValueError:
            line = text.count("\n", 0, begin.end()) + 1
            raise ValueError(
                f"the block at line {line} is cut short, or is not base64"
            ) from None
        found = True
        yield label, data
    if not found:
        raise ValueError(f"no line reads -----BEGIN {labels[0]}-----")


def _write(label: str, data: bytes) -> str:
    digits = base64.b64encode(data).decode()
    lines = [digits[n : n + _COLUMNS] for n in range(0, len(digits), _COLUMNS)]
    return "\n".join(
        [f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""]
    )
