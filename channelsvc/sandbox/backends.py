"""Sample backends that answer with who they were told is calling."""

import http.server
import io
import ipaddress
import json
import socketserver
import struct
import threading

LOOPBACK = "127.0.0.1"

_PROXY_SIGNATURE = b"\r\n\r\n\x00\r\nQUIT\n"
_PROXY_FIELDS = {
    0xE1: "channel_id",
    0xE2: "network_id",
    0xE3: "project_id",
    0xE4: "port_id",
    0xE5: "instance_id",
}


def read_proxy_header(stream: io.BufferedIOBase) -> dict[str, str]:
    """Consume a PROXY v2 header, and return the caller that it names."""
    signature, _, family, length = struct.unpack("!12sBBH", stream.read(16))
    if signature != _PROXY_SIGNATURE:
        raise ValueError("the channel needs --proxy-protocol")
    body = stream.read(length)
    size = 4 if family >> 4 == 1 else 16
    caller = {"ip": str(ipaddress.ip_address(body[:size]))}
    rest = body[2 * size + 4 :]
    while rest:
        kind, length = struct.unpack_from("!BH", rest)
        if kind in _PROXY_FIELDS:
            caller[_PROXY_FIELDS[kind]] = rest[3 : 3 + length].decode()
        rest = rest[3 + length :]
    return caller


class Backend(socketserver.ThreadingMixIn, socketserver.TCPServer):
    """A sample TCP server, in a thread of its own."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self,
        name: str,
        handler: type[socketserver.BaseRequestHandler],
        host: str = LOOPBACK,
    ) -> None:
        super().__init__((host, 0), handler)
        self.name = name
        self.port: int = self.server_address[1]
        self.address = f"{host}:{self.port}"
        threading.Thread(
            target=self.serve_forever, args=(0.05,), daemon=True
        ).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """Stay quiet: an unbind resets connections on purpose."""

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


class DatagramBackend(Backend, socketserver.UDPServer):
    """The same, over UDP."""

    max_packet_size = 65535


class _HeaderEcho(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    server: Backend

    def do_GET(self) -> None:
        headers = {
            name.lower(): ", ".join(self.headers.get_all(name, []))
            for name in self.headers
            if name.lower().startswith("x-")
        }
        answer = {"backend": self.server.name, **dict(sorted(headers.items()))}
        body = json.dumps(answer, indent=2).encode() + b"\n"
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keep requests out of the demo's output."""


def _echo_lines(
    name: str, source: io.BufferedIOBase, sink: io.BufferedIOBase
) -> None:
    caller = read_proxy_header(source)
    for line in source:
        said = line.decode(errors="replace").rstrip("\r\n")
        answer = {"backend": name, "said": said, **caller}
        sink.write(json.dumps(answer).encode() + b"\n")


class _StreamEcho(socketserver.StreamRequestHandler):
    server: Backend

    def handle(self) -> None:
        _echo_lines(self.server.name, self.rfile, self.wfile)


class _DatagramEcho(socketserver.DatagramRequestHandler):
    server: Backend

    def handle(self) -> None:
        _echo_lines(self.server.name, self.rfile, self.wfile)


def http_backend(name: str, host: str = LOOPBACK) -> Backend:
    """Answer each GET with the request's ``X-`` headers."""
    return Backend(name, _HeaderEcho, host)


def tcp_backend(name: str, host: str = LOOPBACK) -> Backend:
    """Expect PROXY v2, then answer each line with the caller."""
    return Backend(name, _StreamEcho, host)


def udp_backend(name: str, host: str = LOOPBACK) -> Backend:
    """Expect PROXY v2, then answer the datagram with the caller."""
    return DatagramBackend(name, _DatagramEcho, host)
