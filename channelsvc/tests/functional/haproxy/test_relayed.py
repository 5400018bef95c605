"""HAProxy behind the real relay and agent, as a guest meets it."""

import contextlib
import threading

from channelsvc.tests import end_to_end
from channelsvc.tests.functional.haproxy import peers


class RelayedTest(end_to_end.EndToEndTestCase):
    def test_limits_answer_the_guest(self):
        backend = peers.Backend("a", None, "127.0.0.1", 0, None)
        self.addCleanup(backend.stop)
        limited = self.channel(
            "http", 8082, backend, http={"max_body": 100_000}, idle_timeout=2
        )
        self.bind(limited, self.blue)
        slow = self.web_channel(8083, limits={"rate_per_guest": 2})
        for network in self.blue, self.red:
            self.bind(slow, network)

        # The refusal overtakes a body that is still being sent.
        size = 20 * 2**20
        for framing, body in [
            (f"Content-Length: {size}", bytes(size)),
            ("Transfer-Encoding: chunked", peers.chunk(bytes(size))),
        ]:
            guest = peers.Guest(self.connect(self.alice, 8082))
            self.addCleanup(guest.close)

            def upload(guest=guest, framing=framing, body=body):
                with contextlib.suppress(OSError):
                    guest.send(
                        peers.request("/", framing, method="PUT") + body
                    )

            threading.Thread(target=upload, daemon=True).start()
            self.assertEqual(413, guest.read().status, framing)

        self.assertIn(503, (self.get(self.alice, 8083)[0] for _ in range(500)))
        self.assertEqual(200, self.get(self.bob, 8083)[0])

        idle = peers.Guest(self.connect(self.alice, 8082))
        self.addCleanup(idle.close)
        self.assertEqual(200, idle.ask().status)
        self.assertIsNone(idle.read())
