"""Usage equals the bytes that guests sent and received."""

import collections
import contextlib
import os
import shutil
import signal
import socket

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import end_to_end

COUNTS = "connections", "bytes_from_guests", "bytes_to_guests"
REQUEST = b"GET / HTTP/1.1\r\nHost: web.test\r\nConnection: close\r\n\r\n"


class UsageTest(end_to_end.EndToEndTestCase):
    CONFIG = "[agent]\nreport_interval = 1\n"
    VERSION = "1.2"

    def setUp(self):
        super().setUp()
        #: What the guests themselves have counted.
        self.expected = collections.Counter()
        self.files = self.service.state_path / "relay/usage"

    def dial(self, project, channel, **options):
        guest = getattr(self, project)
        connection = self.connect(guest, channel["ports"][0], **options)
        self.expected[project, channel["id"], "connections"] += 1
        return project, channel["id"], connection

    def is_served(self, project, channel):
        """A dying relay's socket still takes connections, and resets them."""
        dialled = self.dial(project, channel)
        try:
            self.exchange(dialled)
        except ConnectionError:
            self.expected[project, channel["id"], "connections"] -= 1
            return False
        return True

    def exchange(self, dialled, data=b"hello\n"):
        """Send, and read a line, or everything if it is an HTTP request."""
        *key, connection = dialled
        connection.sendall(data)
        with connection.makefile("rb") as stream:
            answer = stream.read() if data == REQUEST else stream.readline()
        self.assertIn(b"backend", answer)
        self.expected[*key, "bytes_from_guests"] += len(data)
        self.expected[*key, "bytes_to_guests"] += len(answer)

    def billed(self, user="admin"):
        """Add the days up, since the test may run across midnight."""
        totals = collections.Counter()
        for row in self.api("GET", "/usage", user=user)["usage"]:
            for name in COUNTS:
                totals[row["project_id"], row["channel_id"], name] += row[name]
        return totals

    def assert_billed(self):
        with contextlib.suppress(TimeoutError):
            waiting.until(lambda: self.billed() == self.expected, "usage", 60)
        self.assertEqual(self.expected, self.billed())

    def test_through_an_upgrade_a_kill_a_repeat_and_a_deletion(self):
        lines = self.line_channel()
        web = self.web_channel(hostnames=["web.test"])
        datagrams = self.channel(
            "udp",
            8125,
            self.backend(backends.udp_backend),
            proxy_protocol=True,
            idle_timeout=3600,
        )
        bound = [self.bind(x, self.blue) for x in (lines, web, datagrams)]
        self.bind(lines, self.red)
        held = [
            self.dial("alice", lines),
            self.dial("bob", lines),
            self.dial("alice", datagrams, kind=socket.SOCK_DGRAM),
        ]

        def use_everything():
            for each in held:
                self.exchange(each)
            self.exchange(held[0], b"x" * 2**21 + b"\n")  # It is spliced.
            self.exchange(self.dial("alice", web), REQUEST)

        use_everything()
        self.assert_billed()

        # With no agent, a relay hands over before it has written these.
        self.service.kill()
        earlier = {x: x.read_bytes() for x in self.files.glob("*.json")}
        use_everything()
        self.replace_relay()
        use_everything()
        # Reports come twice, and older ones after newer ones.
        self.assertNotEqual({}, earlier)
        for path in list(self.files.glob("*.json")):
            shutil.copy(path, path.with_stem(f"repeated-{path.stem}"))
        for path, content in earlier.items():
            path.with_stem(f"stale-{path.stem}").write_bytes(content)
        self.service.start()
        use_everything()
        self.unbind(bound[0])
        self.api("DELETE", f"/channels/{datagrams['id']}?cascade=true")
        self.assert_cut_off(held[0][2])
        self.assert_billed()

        # A crash loses nothing that was written, and a stop loses nothing.
        os.kill(self.pid_of("relay"), signal.SIGKILL)
        self.assert_cut_off(held[1][2])
        waiting.until(lambda: self.is_served("bob", lines), "a new relay", 60)
        os.kill(self.pid_of("relay"), signal.SIGTERM)
        self.assert_billed()
        self.assertEqual({"bob"}, {key[0] for key in self.billed("bob")})
