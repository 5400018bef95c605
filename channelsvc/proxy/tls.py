"""TLS towards clients, behind the interface of a non-blocking socket."""

import contextlib
import logging
import os
import socket
import ssl
from typing import Any

LOG = logging.getLogger(__name__)

_READ_BYTES = 64 * 1024


class Certificate:
    """The proxy's certificate and key, read again when their files change."""

    def __init__(self, cert_file: str, key_file: str | None) -> None:
        """:raises ValueError: if they cannot be used."""
        self._files = cert_file, key_file or cert_file
        self._stamp = self._stat()
        self.context = self._load()

    def refresh(self) -> None:
        if (stamp := self._stat()) != self._stamp:
            self._stamp = stamp
            try:
                self.context = self._load()
            except ValueError as error:
                LOG.error("Keeping the last good certificate: %s", error)

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.set_alpn_protocols(["http/1.1"])
        try:
            # With no password at all, OpenSSL would ask the terminal.
            context.load_cert_chain(*self._files, password="")
        except OSError as error:
            raise ValueError(
                "[proxy] cert_file and key_file must hold a PEM certificate "
                f"and its unencrypted key: {error}"
            ) from None
        return context

    def _stat(self) -> list[tuple[int, int]]:
        try:
            return [
                (x.st_ino, x.st_ctime_ns) for x in map(os.stat, self._files)
            ]
        except OSError:
            return []


class TlsSocket:
    """A server's end of TLS, which shakes hands as it is first read.

    Unlike ``ssl.SSLSocket`` it can be half closed, raises what a plain socket
    would, and holds back nothing readable that epoll could not report.
    """

    def __init__(self, sock: socket.socket, context: ssl.SSLContext) -> None:
        self._socket = sock
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(
            self._incoming, self._outgoing, server_side=True
        )
        #: Ciphertext that the kernel has not taken yet.
        self._unsent = b""
        #: How many bytes of the caller's that ciphertext stands for.
        self._encrypted = 0
        self._ended = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    def recv(self, size: int) -> bytes:
        """Return all that ``size`` more bytes of ciphertext make readable."""
        if self._ended or not (data := self._socket.recv(size)):
            return b""
        self._incoming.write(data)
        pieces = []
        try:
            while piece := self._tls.read(_READ_BYTES):
                pieces.append(piece)
            self._end()
        except ssl.SSLZeroReturnError:
            self._end()
        except ssl.SSLWantReadError:
            pass
        finally:
            with contextlib.suppress(OSError):
                self._flush()  # The handshake, or an alert.
        if not pieces and not self._ended:
            raise BlockingIOError
        return b"".join(pieces)

    def send(self, data: bytes, flags: int = 0) -> int:
        """After ``BlockingIOError``, call it again with the same bytes."""
        if not self._encrypted:
            self._encrypted = self._tls.write(data)
        self._flush()
        count, self._encrypted = self._encrypted, 0
        return count

    def shutdown(self, how: int) -> None:
        """Send close_notify and a FIN. What the client sends still arrives."""
        with contextlib.suppress(ssl.SSLError):
            self._tls.unwrap()
        with contextlib.suppress(BlockingIOError):
            self._flush()
        self._socket.shutdown(how)

    def _end(self) -> None:
        self._ended = True
        # No FIN need follow close_notify. This makes epoll report the end.
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)

    def _flush(self) -> None:
        self._unsent += self._outgoing.read()
        if len(self._unsent) > 16 * _READ_BYTES + self._encrypted:
            # A client that asks for key updates, and never reads them.
            self._socket.shutdown(socket.SHUT_RDWR)
        while self._unsent:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
