"""A guest and a backend that speak HTTP in raw bytes, as hostile ones do."""

import contextlib
import dataclasses
import http.client
import ipaddress
import itertools
import socket
import socketserver
import struct
import threading

from channelsvc.model.intent.http import fold_header


def proxy_header(authority, guest_id, source, port):
    """Return what the relay sends ahead of a guest's bytes."""
    source = ipaddress.ip_address(source)
    family = 0x11 if source.version == 4 else 0x21
    rest = source.packed * 2 + struct.pack("!HH", 40000, port)
    for kind, text in (0x02, authority), (0x05, guest_id):
        rest += struct.pack("!BH", kind, len(text)) + text.encode()
    return (
        b"\r\n\r\n\0\r\nQUIT\n"
        + struct.pack("!BBH", 0x21, family, len(rest))
        + rest
    )


def request(target="/", *headers, method="GET", body=b""):
    lines = [f"{method} {target} HTTP/1.1", "Host: channel", *headers]
    if body:
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join([*lines, "", ""]).encode() + body


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def read_fields(stream):
    """Read header or trailer lines, up to the blank one."""
    fields = []
    while line := stream.readline().removesuffix(b"\r\n"):
        name, _, value = line.decode(errors="replace").partition(":")
        fields.append((name, value.strip(" ")))
    return fields


@dataclasses.dataclass
class Message:
    line: str
    headers: list
    body: bytes = b""
    trailers: list = dataclasses.field(default_factory=list)
    #: Which of the backend's connections carried it.
    connection: int = 0

    @classmethod
    def read_head(cls, stream):
        line = stream.readline().decode().removesuffix("\r\n")
        return cls(line, read_fields(stream)) if line else None

    def pieces(self, stream):
        """Yield the body as it arrives; raise if it is cut short."""
        if self.get("transfer-encoding"):
            while size := int(stream.readline(), 16):
                yield stream.read(size)
                stream.readline()
            self.trailers = read_fields(stream)
            return
        left = int((self.get("content-length") or [0])[0])
        while left:
            if not (piece := stream.read1(min(left, 65536))):
                raise http.client.IncompleteRead(b"", left)
            left -= len(piece)
            yield piece

    def get(self, name):
        """Return the values that the sloppiest server would find."""
        return [
            value
            for each, value in self.headers
            if fold_header(each) == fold_header(name)
        ]

    @property
    def status(self):
        return int(self.line.split()[1])

    @property
    def target(self):
        return self.line.split()[1]


class Guest:
    """One connection, as the relay hands it to HAProxy."""

    def __init__(self, sock):
        self.socket = sock
        self.stream = sock.makefile("rb")
        self.send = sock.sendall

    def read(self, head_only=False):
        """Return the next response, or None at the connection's end."""
        try:
            response = Message.read_head(self.stream)
        except ConnectionResetError:
            return None
        if response and not head_only:
            response.body = b"".join(response.pieces(self.stream))
        return response

    def ask(self, *arguments, **options):
        self.send(request(*arguments, **options))
        return self.read()

    def close(self):
        self.stream.close()
        self.socket.close()


def answer(stream, body=b"", *headers, status="200 OK"):
    lines = [f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *headers]
    stream.write("\r\n".join([*lines, "", ""]).encode() + body)


class Backend(socketserver.ThreadingTCPServer):
    """Notes each request, and never closes a connection of its own accord.

    ``behaviour(message, reader, writer)`` replaces reading the body and
    answering with the backend's name.
    """

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, name, behaviour, host, port, context):
        if ":" in host:
            self.address_family = socket.AF_INET6
        super().__init__((host, port), None)
        self.name, self.context = name, context
        self.behaviour = behaviour or self._answer_with_name
        self.host, self.port = self.server_address[:2]
        self.address = {"host": self.host, "port": self.port}
        self.seen = []
        self._numbers = itertools.count(1)
        threading.Thread(
            target=self.serve_forever, args=(0.01,), daemon=True
        ).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def finish_request(self, sock, _):
        number = next(self._numbers)
        with (
            contextlib.suppress(
                OSError, ValueError, http.client.IncompleteRead
            ),
            contextlib.ExitStack() as stack,
        ):
            if self.context:
                sock = stack.enter_context(
                    self.context.wrap_socket(sock, server_side=True)
                )
            reader = stack.enter_context(sock.makefile("rb"))
            writer = _Writer(sock)
            while message := Message.read_head(reader):
                message.connection = number
                self.seen.append(message)
                self.behaviour(message, reader, writer)

    def _answer_with_name(self, message, reader, writer):
        message.body = b"".join(message.pieces(reader))
        answer(writer, self.name.encode())


class _Writer:
    def __init__(self, sock):
        self.write = sock.sendall
