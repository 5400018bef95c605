"""Finding the name that a guest asks for, in the first bytes that it sent.

The name only chooses a binding. HAProxy parses each request in full and checks
its Host again, and a TLS backend reads the same ClientHello for itself.
"""

import contextlib
import functools
import re
import ssl
import sys
from typing import NamedTuple

#: More than one TLS record, and than the largest head that HAProxy takes.
MAX_BYTES = 20 * 1024
#: OpenSSL takes ten times as long over a ClientHello in one-byte records.
MAX_RECORDS = 8

_RECORD_HEADER_BYTES = 5
_TLS_HANDSHAKE = b"\x16"
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n"
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_HOST = re.compile(rb"\nhost:([^\n]*)\n", re.IGNORECASE)


class Asked(NamedTuple):
    """What a connection asks for."""

    #: In lower case, with no port or final dot. Empty if it gave none.
    name: str
    tls: bool
    #: It began with HTTP/2's preface, after which the name is compressed.
    http2: bool = False


def read(data: bytes) -> Asked | None:
    """Return what the bytes ask for, or None if more may yet tell."""
    if data.startswith(_HTTP2_PREFACE):
        return Asked("", tls=False, http2=True)
    tls = data.startswith(_TLS_HANDSHAKE)
    name = _name_in_records(data) if tls else _host(data)
    if name is None and len(data) < MAX_BYTES:
        return None
    return Asked((name or "").lower().removesuffix("."), tls)


def _host(data: bytes) -> str | None:
    end = _END_OF_HEAD.search(data)
    if found := _HOST.search(data, 0, end.end() if end else len(data)):
        return found[1].strip().partition(b":")[0].decode("latin-1")
    return "" if end else None


def _name_in_records(data: bytes) -> str | None:
    """Give OpenSSL only whole records, and only the first few."""
    end = 0
    for _ in range(MAX_RECORDS):
        body = end + _RECORD_HEADER_BYTES
        following = body + int.from_bytes(data[body - 2 : body])
        if following > len(data):
            return _sni(data[:end]) if end else None
        end = following
    return _sni(data[:end]) or ""


@functools.cache
def _context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # Which versions are good enough is for the backend to say.
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    context.set_ciphers("ALL:@SECLEVEL=0")
    return context


def _sni(data: bytes) -> str | None:
    """Have OpenSSL read a ClientHello, and stop it before any key exchange."""
    names = [""]

    def note(_: object, name: str | None, __: object) -> int:
        names.append(name or "")
        return ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME

    context, incoming = _context(), ssl.MemoryBIO()
    context.sni_callback = note
    incoming.write(data)
    server = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    # Python would print a traceback for each name that is not ASCII.
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    try:
        with contextlib.suppress(ssl.SSLError):
            try:
                server.do_handshake()
            except ssl.SSLWantReadError:
                return None
    finally:
        sys.unraisablehook = hook
    return names[-1]
