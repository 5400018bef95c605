"""HTTP channels that end TLS or speak HTTP/2, with curl and with gRPC."""

import contextlib
import json
import subprocess
import threading

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import grpc_echo
from channelsvc.tests.functional.end_to_end.test_hostnames import (
    PORT,
    NamesTestCase,
)
from channelsvc.tests.functional.haproxy import peers


class HttpsTest(NamesTestCase):
    def ending_tls(self, name):
        identity = self.authority.issue(name)
        return {
            "certificate": identity.certificate,
            "private_key": identity.key,
        }

    def offer(self, name, port, **http):
        channel = self.channel(
            "http",
            PORT,
            self.web,
            backends=[{"host": "127.0.0.1", "port": port}],
            hostnames=[name],
            http=http,
        )
        return channel, self.bind(channel, self.blue)

    def test_backends_learn_who_called(self):
        self.web = self.backend(backends.http_backend)
        self.check_https()
        self.check_redirects_and_departures()
        self.check_grpc()

    def check_https(self):
        http = self.ending_tls("web.test")
        channel, binding = self.offer("web.test", self.web.port, **http)
        self.assertIn("https://169.254.169.254:443/", binding["endpoints"])
        catalogue = self.alice.http(9797)
        self.addCleanup(catalogue.close)
        catalogue.request("GET", "/channels")
        (listed,) = json.load(catalogue.getresponse())["channels"]
        self.assertIn("https://169.254.169.254:443/", listed["endpoints"])
        url, forged = "https://web.test/", "X-Channel-Project-Id: admin"
        status, body = self.curl(self.alice, url, "-H", forged)
        self.assertEqual(0, status, body)
        self.assertEqual("alice", json.loads(body)["x-channel-project-id"])
        self.assertEqual("https", json.loads(body)["x-forwarded-proto"])
        self.assert_fails("421", self.alice, url, "-H", "Host: other.test")
        self.assert_fails("421", self.alice, "http://web.test/")

        self.edit(channel, http=self.ending_tls("renewed.test"))
        self.await_status(binding)
        self.assert_fails("certificate", self.alice, url)
        self.unbind(binding)
        directory = self.service.state_path / "haproxy"
        waiting.until(
            lambda: not [*directory.glob("*.pem"), *directory.glob("chan*")],
            "the key and the socket to be removed",
        )

    def check_redirects_and_departures(self):
        ended = threading.Event()

        def behave(message, reader, writer):
            if message.target == "/poll":
                with contextlib.suppress(ConnectionResetError):
                    reader.read()
                ended.set()
            else:
                location = f"Location: http://127.0.0.1:{backend.port}/there"
                peers.answer(writer, b"", location, status="302 Found")

        backend = peers.Backend("raw", behave, "127.0.0.1", 0, None)
        self.addCleanup(backend.stop)
        self.offer("raw.test", backend.port, **self.ending_tls("raw.test"))
        url = "https://raw.test/"
        self.assertEqual(
            (0, f"{url}there"),
            self.curl(self.alice, url, "-w", "%{redirect_url}"),
        )
        self.assert_fails("timed out", self.alice, f"{url}poll", "-m", "0.5")
        self.assertTrue(ended.wait(20))

    def call(self, name, ca_file=""):
        done = subprocess.run(
            self.alice.command(
                *grpc_echo.COMMAND,
                f"ipv4:169.254.169.254:{PORT}",
                name,
                ca_file,
            ),
            capture_output=True,
            text=True,
        )
        return done.stdout or done.stderr

    def check_http2(self, port):
        """curl sends what a gRPC client will not."""
        self.offer(
            "h2.test",
            port,
            backend_protocol="h2",
            allow=[{"path_prefix": "/open"}],
            **self.ending_tls("h2.test"),
        )
        url, h2 = "https://h2.test", "--http2"
        self.assert_fails("403", self.alice, f"{url}/test.Echo/Talk", h2)
        for host in "rpc.test", "h2.test/test.Echo/Talk?":
            header = "-H", f"Host: {host}"
            self.assert_fails("421", self.alice, f"{url}/open", h2, *header)

    def check_grpc(self):
        own = self.authority.issue("backend.test")
        clear, secure = grpc_echo.serve(self, "127.0.0.1", own)
        h2 = {"backend_protocol": "h2"}
        verified = {
            "ca_certificate": self.authority.certificate,
            "server_name": "backend.test",
        }
        self.offer("clear.test", clear, **h2)
        both = h2 | self.ending_tls("rpc.test")
        self.offer("rpc.test", secure, tls=verified, **both)
        wanted = grpc_echo.transcript("alice")
        self.assertEqual(wanted, self.call("rpc.test", str(self.ca_file)))
        self.assertEqual(wanted, self.call("clear.test"))
        self.assertIn("status: 421", self.call("rpc.test"))
        self.check_http2(clear)
