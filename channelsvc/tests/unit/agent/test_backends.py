import queue
import socket
import threading

from channelsvc.agent.backends import addresses
from channelsvc.agent.backends.resolver import Resolver
from channelsvc.model.intent import kinds
from channelsvc.tests import base
from channelsvc.tests.unit.agent import samples

ANYWHERE = ["0.0.0.0/0", "::/0"]


class NewKindTest(base.TestCase):
    """Each base that the contributor's guide offers is served."""

    def resolved(self, kind):
        plan = samples.channel().model_copy(update={"kind": kind})
        return addresses.resolve(plan, lambda name: None)

    def test_the_relay_is_given_the_backends_of_any_proxied_kind(self):
        kind = kinds.Proxied(backends=[kinds.Backend(host="192.0.2.1")])
        (backend,) = addresses.for_relay(self.resolved(kind)).backends
        self.assertEqual("192.0.2.1", backend.address)

    def test_only_a_proxied_kind_needs_backends(self):
        self.assertTrue(self.resolved(kinds.Kind()).usable)
        self.assertFalse(self.resolved(kinds.Proxied()).usable)


class HealthCheckTest(base.TestCase):
    def test_an_http_check_is_given_the_name_of_each_address(self):
        for kind, backends, expected in (
            ("http", ["::1", "a.example"], ("::1", "a.example", "a.example")),
            ("http", ["::1"], None),
            ("tcp", ["a.example"], None),
        ):
            check = kinds.HealthCheck(type=kind)
            found = {"::1": ("::1",), "a.example": ("192.0.2.1", "192.0.2.2")}
            plan = samples.channel(*backends, health_check=check)
            channel = addresses.ResolvedChannel(plan, found, {}, False)
            sent = addresses.for_relay(channel).health_check
            self.assertEqual(expected, sent.hosts)


class GuardTest(base.TestCase):
    def test_only_losing_an_address_is_a_narrowing(self):
        whole, halves = ["10.0.0.0/8"], ["10.0.0.0/9", "10.128.0.0/9"]
        for before, after, expected in (
            (None, None, False),
            (whole, None, False),
            (whole, halves, False),
            (halves, [*whole, "fd00::/8"], False),
            (None, ANYWHERE, True),
            (whole, halves[:1], True),
            (ANYWHERE, ANYWHERE[:1], True),
            (whole, [], True),
        ):
            self.assertEqual(
                expected, addresses.narrowed(before, after), (before, after)
            )

    def test_a_delegated_channel_never_reaches_special_addresses(self):
        ipv4 = ["127.0.0.1", "169.254.169.254", "0.0.0.0", "0.1.2.3"]
        ipv4 += ["224.0.0.1", "255.255.255.255"]
        mapped = [f"::ffff:{each}" for each in ipv4]
        for address in [*ipv4, *mapped, "::1", "::", "fe80::1", "ff02::1"]:
            self.assertEqual((), addresses.permitted([address], ANYWHERE))
            self.assertEqual(1, len(addresses.permitted([address], None)))

    def test_only_addresses_inside_the_cidrs_are_kept(self):
        found = [
            "192.0.2.1",
            "198.51.100.1",
            "::ffff:192.0.2.2",
            "2001:db8::1",
        ]
        for cidrs, kept in (
            (["192.0.2.0/24"], ("192.0.2.1", "192.0.2.2")),
            (["::/0"], ("2001:db8::1",)),
            ([], ()),
        ):
            self.assertEqual(kept, addresses.permitted(found, cidrs))

    def test_literal_backends_are_guarded_too(self):
        channel = samples.channel("127.0.0.1", allowed_cidrs=ANYWHERE)
        resolved = addresses.resolve(channel, {}.get)
        self.assertEqual((), addresses.for_relay(resolved).backends)

    def test_new_settings_do_not_wait_for_a_new_name(self):
        old = addresses.resolve(samples.channel("192.0.2.1"), {}.get)
        new = samples.channel("slow.example", require="instance")
        message = addresses.for_relay(addresses.resolve(new, {}.get, old))
        self.assertEqual("instance", message.require)
        self.assertEqual(["192.0.2.1"], [b.address for b in message.backends])

        narrowed = new.model_copy(update={"allowed_cidrs": ["10.0.0.0/8"]})
        self.assertFalse(addresses.resolve(narrowed, {}.get, old).usable)


class ResolverTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.clock = samples.Clock()
        self.changes = queue.SimpleQueue()
        self.zone = {}
        self.failure = socket.EAI_AGAIN
        self.released = threading.Event()
        self.addCleanup(self.released.set)
        self.resolver = Resolver(
            30, self.changes.put, self.look_up, self.clock, lambda *_: True
        )

    def look_up(self, name):
        if name.startswith("slow"):
            self.released.wait()
        if name not in self.zone:
            raise socket.gaierror(self.failure, "no address")
        return self.zone[name]

    def after(self, seconds):
        """Return the answer once the look-ups that are then due have ended."""
        self.clock.now += seconds
        before = set(threading.enumerate())
        self.resolver.task.run_if_due()
        for thread in set(threading.enumerate()) - before:
            thread.join()
        return self.resolver.answer("db")

    def test_the_last_good_answer_stays_until_there_is_another(self):
        self.resolver.want("c1", ["db"])
        self.assertIsNone(self.resolver.answer("db"))
        self.assertEqual((), self.after(0))
        self.zone["db"] = ("192.0.2.1",)
        self.assertEqual(("192.0.2.1",), self.after(5))
        del self.zone["db"]
        self.assertEqual(("192.0.2.1",), self.after(30))
        self.zone["db"] = ("192.0.2.2",)
        self.assertEqual(("192.0.2.1",), self.after(29))
        self.assertEqual(("192.0.2.2",), self.after(1))
        self.assertEqual(3, self.changes.qsize())

        self.resolver.want("c1", [])
        self.assertEqual({}, self.resolver.answers())

    def test_a_name_that_no_longer_exists_loses_its_address(self):
        self.resolver.want("c1", ["db"])
        for self.failure in socket.EAI_NONAME, socket.EAI_NODATA:
            self.zone["db"] = ("192.0.2.1",)
            self.assertEqual(("192.0.2.1",), self.after(5))
            del self.zone["db"]
            self.assertEqual((), self.after(30))
            self.assertEqual({}, self.resolver.answers())
        self.assertEqual(4, self.changes.qsize())

    def test_look_ups_that_hang_hold_up_no_other_channel(self):
        self.zone["db"] = ("192.0.2.1",)
        before = set(threading.enumerate())
        for channel in range(16):
            names = [f"slow{channel}-{each}" for each in range(16)]
            self.resolver.want(f"greedy{channel}", names)
        self.resolver.task.run_if_due()
        started = set(threading.enumerate()) - before
        self.assertLessEqual(len(started), 16 + 32)
        self.resolver.want("c2", ["db"])
        self.resolver.task.run_if_due()
        self.assertEqual({"c2"}, self.changes.get(timeout=60))
