"""Today's agent, relay, bridge and guest driver, on each release's bytes."""

import json
import os
import shutil
import struct

from channelguest import framing
from channelsvc.tests import base
from channelsvc.tests.compatibility import comparison, headers, internals
from channelsvc.tests.compatibility.guest_conversation import (
    Conversation,
    body_of,
)
from channelsvc.tests.compatibility.releases import RELEASES


class FilesTest(base.TestCase):
    def test_a_saved_plan_is_read_whole(self):
        def parsed(held):
            callers = {k: json.loads(v) for k, v in held["callers"].items()}
            return held | {"callers": callers}

        for release in RELEASES:
            state = self.temp_dir()
            os.mkdir(f"{state}/agent")
            shutil.copy(release.samples / "plan.jsonl", f"{state}/agent")
            then = release.read_json("plan-as-read.json")
            now = internals.load_plan(state, then["addresses"])
            self.assertEqual([], comparison.losses(parsed(then), parsed(now)))

    def test_the_bridges_journal_of_calls_is_read_whole(self):
        for release in RELEASES:
            path = shutil.copy(release.samples / "calls.1", self.temp_dir())
            self.assertEqual(
                release.read_json("calls-as-read.json"),
                internals.read_journal(path),
            )


def samples_of(release, name):
    """Yield each message's header and body, with each class that reads it."""
    for line in release.read_lines(f"{name}.txt"):
        prefix, body = line.strip().split(b" ", 1)
        kinds = internals.readers(name, json.loads(body)["type"])
        assert kinds, f"Nothing reads {body}"
        for kind in kinds:
            yield kind, bytes.fromhex(prefix.decode()), body


class ControlSocketTest(base.TestCase):
    """Each message is read, and written again with nothing lost."""

    def check(self, name):
        for release in RELEASES:
            for sample in samples_of(release, name):
                self.check_message(*sample)

    def check_message(self, kind, header, body):
        message = internals.read_message(header + body, kind)
        data = internals.write_message(message)
        length = struct.pack("!I", len(data) - len(header))
        self.assertEqual(header[:4] + length, data[:8])
        self.assertEqual(
            [], comparison.losses(json.loads(body), json.loads(data[8:]))
        )

    def test_between_agent_and_relay(self):
        self.check("relay-control")

    def test_between_a_relay_and_the_next(self):
        self.check("relay-handover")

    def test_between_agent_and_bridge(self):
        self.check("bridge-control")


class FirstReleaseTest(base.TestCase):
    """It lists no capabilities, and ignores what it does not know.

    So to assume one too many would have it ignore a restriction.
    """

    def check(self, peer, *names):
        messages = [
            internals.read_message(header + body, kind)
            for name in names
            for kind, header, body in samples_of(RELEASES[0], name)
        ]
        self.assertEqual(
            internals.terms_used(peer, messages),
            internals.assumed_of_first_release(peer),
        )

    def test_its_relay_is_taken_to_know_just_what_it_wrote(self):
        self.check("relay", "relay-control", "relay-handover")

    def test_its_bridge_is_taken_to_know_just_what_it_wrote(self):
        self.check("bridge", "bridge-control")


class ProxyHeaderTest(base.TestCase):
    def test_backends_haproxy_and_the_bridge_get_the_same_bytes(self):
        for release in RELEASES:
            released = release.read_json("proxy-headers.json")
            self.assertEqual(
                [], comparison.losses(released, headers.written())
            )


class GuestProtocolTest(base.TestCase):
    def test_frames_are_read_and_written_byte_for_byte(self):
        for release in RELEASES:
            for data in release.read_lines("guest-frames.bin"):
                decoder = framing.Decoder(2**20)
                decoder.feed(data)
                self.assertEqual(body_of(data), decoder.take())
                self.assertEqual(data, framing.encode(body_of(data)))

    def test_each_side_needs_and_says_what_the_release_did(self):
        for release in RELEASES:
            frames = map(body_of, release.read_lines("guest-frames.bin"))
            released = {frame["type"]: frame for frame in frames}
            header = release.read_json("proxy-headers.json")[
                headers.FOR_BRIDGE
            ]
            with Conversation(bytes.fromhex(header), released) as conversation:
                outcomes = conversation.run()
                today = {k: body_of(v) for k, v in conversation.frames.items()}
            then = release.read_json("guest-outcomes.json")
            self.assertEqual([], comparison.losses(then, outcomes))
            self.assertEqual(
                [],
                comparison.losses(
                    comparison.shape(released), comparison.shape(today)
                ),
            )
