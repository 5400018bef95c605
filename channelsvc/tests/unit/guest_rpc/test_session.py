"""A session's time-outs, on a loop whose clock the test moves."""

import asyncio
import socket

from channelguest import framing
from channelsvc.bridge import protocol
from channelsvc.bridge.guests.guest import Guest, GuestContext, Limits
from channelsvc.bridge.guests.rate_limit import RateLimiter
from channelsvc.bridge.guests.session import Session
from channelsvc.host import meter
from channelsvc.tests import base

TIMEOUT, BYTES_A_SECOND = 60, 100


class TimeoutTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.now = 0.0
        self.loop = asyncio.new_event_loop()
        self.addCleanup(self.loop.close)
        self.loop.time = lambda: self.now
        limits = Limits(2**16, 32, 100, BYTES_A_SECOND, TIMEOUT, 1, 1, 2**16)
        self.context = GuestContext(self.loop, limits, {}, None, {})
        spec = protocol.Guest(
            "b", "channel", "i", "unix", "bus", "x", "t", protocol.Policy()
        )
        self.guest = guest = Guest(spec, self.context)
        guest.rate_limiter = RateLimiter(100, BYTES_A_SECOND, self.loop.time)
        ours, self.socket = socket.socketpair()
        self.addCleanup(self.socket.close)
        self.closed = []
        session = Session(guest, ours, {}, self.closed.append)
        self.addCleanup(session.close, "the test has ended")
        self.send(type="hello", version=1, nonce="n")
        self.assertEqual(["welcome"], self.frames_within(1))

    def send(self, **frame):
        self.socket.sendall(framing.encode(frame))

    def frames_within(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.loop.run_until_complete(asyncio.sleep(0))
        decoder = framing.Decoder(2**16)
        decoder.feed(self.socket.recv(2**16, socket.MSG_DONTWAIT))
        return [frame["type"] for frame in iter(decoder.take, None)]

    def test_the_bytes_on_its_link_are_its_usage(self):
        (hello,) = meter.take([self.guest.tally])
        self.assertEqual(1, hello.connections)
        data = framing.encode({"type": "cast", "id": "1"})
        self.socket.sendall(data)
        for _ in range(2):
            self.loop.run_until_complete(asyncio.sleep(0))
        answer = self.socket.recv(2**16, socket.MSG_DONTWAIT)
        self.assertEqual(
            meter.Tally("channel", "", "i", 0, len(data), len(answer)),
            self.guest.tally,
        )

    def test_a_silent_guest_is_dropped(self):
        self.assertEqual(["ping"], self.frames_within(2 * TIMEOUT))
        self.assertTrue(self.closed)

    def test_a_guest_that_is_being_slowed_down_is_not_taken_for_silent(self):
        self.send(
            type="cast", id="1", topic="x" * 3 * TIMEOUT * BYTES_A_SECOND
        )
        for _ in range(2):
            self.assertIn("ping", self.frames_within(TIMEOUT))
        self.assertIn("refused", self.frames_within(TIMEOUT + 5))
        self.assertEqual([], self.closed)
        self.assertNotIn("timeout", self.context.faults["channel"])
