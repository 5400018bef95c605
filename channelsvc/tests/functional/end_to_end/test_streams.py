"""Bytes arrive intact through the whole path."""

from concurrent import futures
import hashlib
import http.server
import random
import socket
import socketserver

from channelsvc.sandbox import backends
from channelsvc.tests import end_to_end


class DigestAtEnd(socketserver.StreamRequestHandler):
    """Echoes all, and adds a digest once the guest has half-closed."""

    def handle(self):
        digest = hashlib.sha256()
        while data := self.rfile.read1(1 << 20):
            digest.update(data)
            self.wfile.write(data)
        self.wfile.write(digest.digest())


class ChunkEcho(http.server.BaseHTTPRequestHandler):
    """Sends each chunk of the request back before it reads the next."""

    protocol_version = "HTTP/1.1"

    def do_PROPFIND(self):
        self.send_response_only(207)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("X-Path", self.path)
        self.end_headers()
        while size := int(self.rfile.readline(), 16):
            self.wfile.write(b"%x\r\n%s" % (size, self.rfile.read(size + 2)))
        self.wfile.write(b"0\r\n\r\n")


class StreamsTest(end_to_end.EndToEndTestCase):
    def test_tcp_of_any_size_with_a_half_close(self):
        backend = self.backend(backends.Backend, "digest", DigestAtEnd)
        self.bind(self.channel("tcp", 2049, backend), self.blue)
        for size in (0, 1, 32 * 1024, 65537, 100 * 2**20):
            data = random.Random(size).randbytes(size)
            connection = self.connect(self.alice, 2049)

            def send(connection=connection, data=data):
                connection.sendall(data)
                connection.shutdown(socket.SHUT_WR)

            with futures.ThreadPoolExecutor() as pool:
                sending = pool.submit(send)
                with connection.makefile("rb") as stream:
                    received = stream.read()
                sending.result()
            intact = received == data + hashlib.sha256(data).digest()
            self.assertTrue(intact, f"{len(received)} bytes for {size}")

    def test_http_bodies_stream_both_ways(self):
        backend = self.backend(backends.Backend, "chunks", ChunkEcho)
        self.bind(self.channel("http", 8080, backend), self.blue)
        path = "/v1/a%2Fb//c/../d;e?f=%20&g"
        connection = self.alice.http(8080)
        self.addCleanup(connection.close)
        guest = connection.sock.dup()
        self.addCleanup(guest.close)
        connection.putrequest("PROPFIND", path)
        connection.putheader("Transfer-Encoding", "chunked")
        connection.endheaders()
        response = connection.getresponse()
        self.assertEqual(
            (207, path), (response.status, response.headers["X-Path"])
        )
        for chunk in (b"first", b"second"):
            guest.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.assertEqual(chunk, response.read(len(chunk)))
        guest.sendall(b"0\r\n\r\n")
        self.assertEqual(b"", response.read())
