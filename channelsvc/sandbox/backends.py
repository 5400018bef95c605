"""Sample backends that answer with who they were told is calling."""

import http.server
import io
import ipaddress
import json
import socketserver
import threading

from channelsvc.host import proxy_v2

LOOPBACK = "127.0.0.1"

_IDS = ("channel_id", "network_id", "project_id", "port_id", "instance_id")


def read_proxy_header(stream: io.BufferedIOBase) -> dict[str, str]:
    """Consume a PROXY v2 header, and return the caller that it names."""
    fixed = stream.read(proxy_v2.FIXED_BYTES)
    body = stream.read(proxy_v2.body_length(fixed))
    source = body[:4] if fixed[13] >> 4 == 1 else body[:16]  # By its family.
    ids = zip(_IDS, proxy_v2.parse_identity(fixed, body), strict=True)
    known = {name: value for name, value in ids if value}
    return {"ip": str(ipaddress.ip_address(source)), **known}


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
        self.start()

    def start(self) -> None:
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


class _LineEcho(socketserver.StreamRequestHandler):
    server: Backend

    def handle(self) -> None:
        caller = read_proxy_header(self.rfile)
        for line in self.rfile:
            said = line.decode(errors="replace").rstrip("\r\n")
            answer = {"backend": self.server.name, "said": said, **caller}
            self.wfile.write(json.dumps(answer).encode() + b"\n")


class _DatagramEcho(socketserver.DatagramRequestHandler, _LineEcho):
    """The same, for the lines of one datagram."""


class _Greeting(socketserver.StreamRequestHandler):
    server: Backend

    def handle(self) -> None:
        answer = {"backend": self.server.name, "ip": self.client_address[0]}
        self.wfile.write(json.dumps(answer).encode() + b"\n")


def greeting_backend(name: str, host: str = LOOPBACK) -> Backend:
    """Tell each caller its own address, and hang up."""
    return Backend(name, _Greeting, host)


def http_backend(name: str, host: str = LOOPBACK) -> Backend:
    """Answer each GET with the request's ``X-`` headers."""
    return Backend(name, _HeaderEcho, host)


def tcp_backend(name: str, host: str = LOOPBACK) -> Backend:
    """Expect PROXY v2, then answer each line with the caller."""
    return Backend(name, _LineEcho, host)


def udp_backend(name: str, host: str = LOOPBACK) -> Backend:
    """Expect PROXY v2, then answer the datagram with the caller."""
    return DatagramBackend(name, _DatagramEcho, host)
