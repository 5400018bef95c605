import os
import pathlib
import zlib

import amqp

from channelsvc import conf as configuration
from channelsvc.bridge.bus import consumer
from channelsvc.bridge.guests.rate_limit import RateLimiter
from channelsvc.bridge.messages import journal
from channelsvc.bridge.messages.envelope import ReturnAddress
from channelsvc.bridge.service import Bridge
from channelsvc.conf import bridge as options
from channelsvc.tests import base


class RateLimiterTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.now = 0.0
        self.rate_limiter = RateLimiter(10, 1000, lambda: self.now)

    def test_a_debt_is_waited_for(self):
        self.rate_limiter.spend(messages=10)
        self.assertEqual(0, self.rate_limiter.delay())
        self.rate_limiter.spend(messages=5, size=3000)
        self.assertEqual(2, self.rate_limiter.delay())
        self.now = 2.0
        self.assertEqual(0, self.rate_limiter.delay())

    def test_work_is_limited_to_a_fifth_of_the_time(self):
        self.rate_limiter.spend(seconds=1.2)
        self.assertEqual(5, self.rate_limiter.delay())

    def test_no_more_than_a_second_is_saved_up(self):
        self.now = 3600.0
        self.rate_limiter.spend(messages=20)
        self.assertEqual(1, self.rate_limiter.delay())

    def test_a_higher_rate_shortens_the_wait(self):
        self.rate_limiter.spend(messages=110)
        self.rate_limiter.set_rates(100, 1000)
        self.assertEqual(1, self.rate_limiter.delay())


class JournalTest(base.TestCase):
    def open(self, path):
        opened = journal.Journal(path)
        self.addCleanup(opened.close)
        return opened

    def test_unfinished_calls_outlive_rewrites_and_a_torn_line(self):
        path = os.path.join(self.temp_dir(), "calls")
        first = self.open(path)
        entries = [
            journal.Call("main", ReturnAddress("q", str(number)), 1.5)
            for number in range(3000)
        ]
        for number, entry in enumerate(entries):
            first.begin(entry)
            if number % 1000:
                first.end(entry.caller)
        self.assertLess(pathlib.Path(path).read_text().count("\n"), 1100)
        with open(path, "a") as file:
            file.write('["q", "torn", "ma')
        self.assertEqual(entries[::1000], self.open(path).unfinished())


class BodyTest(base.TestCase):
    def test_no_body_can_close_the_connection_that_guests_share(self):
        self.assertEqual(b"", consumer.read_body(amqp.Message()))
        for method, body, expected in [
            ("application/x-gzip", zlib.compress(b"text"), b"text"),
            ("application/x-gzip", b"junk", b"junk"),
            ("application/x-lzma", b"junk", b"junk"),
            ("unknown", b"junk", b"junk"),
            (["a list"], b"junk", b"junk"),
        ]:
            message = amqp.Message(
                body, application_headers={"compression": method}
            )
            self.assertEqual(expected, consumer.read_body(message))


class ConfigurationTest(base.TestCase):
    def test_the_samples_section_is_described_and_is_no_bus(self):
        self.assertIn(
            (options.SAMPLE_BUS, options.BUS_OPTS), configuration.list_opts()
        )
        for text, expected in [
            ("[bus:name]\n", []),
            ("[bus:name]\n[bus:empty]\n", ["bus:empty"]),
            ("[bus:name]\nexchanges = x\n", ["bus:name"]),
        ]:
            arguments = ["--config-file", self.write_file(text)]
            conf = configuration.parse(configuration.new(), arguments)
            self.assertEqual(expected, options.bus_groups(conf))

    def with_bus(self, **values):
        conf = self.make_conf()
        conf.register_opts(options.BUS_OPTS, "bus:main")
        given = {"transport_url": "kombu+memory:///", "exchanges": ["x"]}
        for name, value in (given | values).items():
            conf.set_override(name, value, "bus:main")
        return conf

    def test_with_no_bus_it_touches_nothing(self):
        conf = self.make_conf()
        bridge = Bridge(conf)
        bridge.start()
        bridge.stop()
        self.assertEqual([], os.listdir(conf.state_path))

    def test_a_wrong_section_is_named_without_its_password(self):
        rabbit = "rabbit://user:s3cret@broker/"
        both = "?rabbit_ha_queues=true&rabbit_quorum_queue=true"
        for values, text in [
            ({"exchanges": []}, "exchanges must list"),
            ({"transport_url": None}, "transport_url must be like"),
            ({"transport_url": "kafka://u:s3cret@h/"}, "must be like"),
            ({"transport_url": "rabbit://u:s3cret@h:x/"}, "must be like"),
            ({"transport_url": rabbit + "?typo=1"}, "typo"),
            ({"transport_url": rabbit + both}, "exclude each other"),
        ]:
            conf = self.with_bus(**values)
            message = str(self.assertRaises(ValueError, Bridge, conf))
            self.assertIn("[bus:main] ", message)
            self.assertIn(text, message)
            self.assertNotIn("s3cret", message)

    def test_a_second_bridge_is_refused_until_the_first_stops(self):
        conf = self.with_bus()
        first = Bridge(conf)
        self.addCleanup(first.stop)
        first.start()
        error = self.assertRaises(OSError, Bridge, conf)
        self.assertIn("another bridge is running", str(error))
        first.stop()
        Bridge(conf).stop()
