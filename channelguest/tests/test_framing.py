import json
import zlib

from hypothesis import given, settings
from hypothesis import strategies as st
import testtools

from channelguest import framing

FRAME = {"type": "reply", "result": "\n\xff\u2603"}


def decode(decoder, *pieces):
    frames = []
    for piece in pieces:
        decoder.feed(piece)
        while decoder.waiting:
            frames.append(decoder.take())
    return [each for each in frames if each]


class Framing(testtools.TestCase):
    def test_the_format_is_fixed(self):
        self.assertEqual(
            b'\xff%08x{"type":"ping"}\n' % zlib.crc32(b'{"type":"ping"}'),
            framing.encode({"type": "ping"}),
        )

    @settings(max_examples=150, deadline=None, database=None)
    @given(st.binary(max_size=40), st.integers(0, 40), st.integers(1, 50))
    def test_frames_are_found_after_any_damage(self, garbage, cut, step):
        data = framing.encode(FRAME)
        stream = garbage + data + data[:cut] + data
        pieces = [stream[at:][:step] for at in range(0, len(stream), step)]
        decoder = framing.Decoder(100)
        self.assertEqual([FRAME, FRAME], decode(decoder, *pieces))
        if cut:
            self.assertGreater(decoder.damage, 0)

    def test_the_limit_is_exact(self):
        data = framing.encode(FRAME)
        self.assertEqual([FRAME], decode(framing.Decoder(len(data)), data))
        self.assertEqual([], decode(framing.Decoder(len(data) - 1), data))

    def test_what_is_not_a_frame_is_damage(self):
        bodies = [b"[]", b"{}", b'{"type":1}', b"[" * 100_000, b'"\xc3\xa9"']
        lines = [b"\xff%08x%s\n" % (zlib.crc32(x), x) for x in bodies]
        lines.append(framing.encode(FRAME).replace(b"reply", b"replz"))
        decoder = framing.Decoder(2**20)
        self.assertEqual([], decode(decoder, *lines))
        self.assertEqual(len(lines), decoder.damage)

    def test_depth(self):
        value = json.loads('{"a": [1, {"b": []}], "c": "[[[[["}')
        self.assertFalse(framing.deeper_than(value, 4))
        self.assertTrue(framing.deeper_than(value, 3))
