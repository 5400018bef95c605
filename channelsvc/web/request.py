"""Reads one HTTP request whole, with bounded memory, before it is served."""

from collections.abc import Iterator
import contextlib
import io
import re
from typing import Any, BinaryIO

from cheroot import server, wsgi

_PIECE_BYTES = 2**16
_LINE_BYTES = 2**12
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,16})[ \t]*(;.*)?\r\n")
_BAD_BODY = "the body is cut short, or its chunks are malformed"


class _Unfolded:
    """Refuses folded header lines, which cheroot would misread."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readline(self) -> bytes:
        line = self._stream.readline()
        if line.startswith((b" ", b"\t")):
            raise ValueError("a header line must not start with white space")
        return line


class Request(server.HTTPRequest):
    """A request that is ``ready`` only once its body has arrived."""

    #: At most one byte more than the server's ``body_bytes``, so that the
    #: application can tell that there was too much.
    body = b""

    def header_reader(self, stream: Any, headers: Any) -> Any:
        unfolded: Any = _Unfolded(stream)
        server.HeaderReader()(unfolded, headers)
        if not headers.get(b"Content-Length", b"0").isdigit():
            raise ValueError("Content-Length must be a whole number")

    def read_request_line(self) -> bool:
        try:
            return bool(super().read_request_line())  # type: ignore[no-untyped-call]
        except ValueError:
            self.simple_response("400 Bad Request", "the URL is malformed")
            return False

    def read_request_headers(self) -> bool:
        return super().read_request_headers() and self._read_body()  # type: ignore[no-untyped-call]

    def _read_body(self) -> bool:
        stream, limit = self.conn.rfile, self.server.body_bytes
        length = int(self.inheaders.get(b"Content-Length", 0))
        kept, seen = bytearray(), 0
        try:
            for piece in (
                _chunks(stream) if self.chunked_read else _read(stream, length)
            ):
                kept += piece[: limit + 1 - len(kept)]
                seen += len(piece)
                if seen > self.server.max_request_body_size:
                    self.close_connection = True
                    break
        except ValueError:
            self.close_connection = True
            if max(seen, length) <= limit:
                self.simple_response("400 Bad Request", _BAD_BODY)
                return False
        self.body = bytes(kept)
        return True

    def simple_response(self, status: str, msg: str = "") -> None:
        """Refuse a request before the application runs."""
        if status.startswith("408") and not self.started_request:
            return  # An idle client would take it for its next answer.
        kind, text = self.server.describe_error(int(status[:3]), msg or status)
        head = (
            f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\n"
            f"Content-Length: {len(text)}\r\nConnection: close\r\n\r\n"
        )
        self.close_connection = True
        with contextlib.suppress(OSError):  # The client need not wait for it.
            self.conn.wfile.write(head.encode() + text)


class Gateway(wsgi.Gateway_10):
    """Runs the application in a worker's turn, and then sends its answer."""

    def respond(self) -> None:
        request = self.req
        request.rfile = self.env["wsgi.input"] = io.BytesIO(request.body)
        with request.server.turn(request.conn):
            pieces = request.server.wsgi_app(self.env, self.start_response)
            try:
                answer = b"".join(pieces)
            finally:
                if hasattr(pieces, "close"):
                    pieces.close()
        if answer:
            names = {name.lower() for name, _ in request.outheaders}
            if b"content-length" not in names:
                length = b"%d" % len(answer)
                request.outheaders.append((b"Content-Length", length))
            self.write(answer)


def _read(stream: BinaryIO, length: int) -> Iterator[bytes]:
    while length:
        if not (piece := stream.read(min(length, _PIECE_BYTES))):
            raise ValueError(_BAD_BODY)
        length -= len(piece)
        yield piece


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    """Decode a chunked body. cheroot would hold any chunk or line whole."""
    while found := _CHUNK_SIZE.fullmatch(stream.readline(_LINE_BYTES)):
        if not (size := int(found[1], 16)):
            while (trailer := stream.readline(_LINE_BYTES)).endswith(b"\r\n"):
                if trailer == b"\r\n":
                    return
            break
        yield from _read(stream, size)
        if stream.read(2) != b"\r\n":
            break
    raise ValueError(_BAD_BODY)
