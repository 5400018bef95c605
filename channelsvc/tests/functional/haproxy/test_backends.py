"""Choosing among backends, checking their health, and TLS to them."""

import collections
import itertools

from channelclient import signature
from channelsvc.sandbox import waiting
from channelsvc.tests import certificates
from channelsvc.tests.functional.haproxy import base, peers


class BalanceTest(base.HAProxyTestCase):
    def answers(self, count):
        return collections.Counter(
            self.ask(guest_id=f"guest{n}").body for n in range(count)
        )

    def health(self):
        return [each.healthy for each in self.counted().backends]

    def test_weights_and_idle_backups(self):
        self.serve(
            base.channel(
                self.backend("a").address | {"weight": 3},
                self.backend("b"),
                self.backend("spare").address | {"backup": True},
            )
        )
        answers = self.answers(80)
        self.assertEqual({b"a", b"b"}, set(answers))
        self.assertIn(answers[b"a"], range(57, 64))

    def test_dead_backends_cost_no_request(self):
        dead = [self.dead_backend() for _ in range(4)]
        for balance in "round_robin", "source":
            self.serve(base.channel(*dead, self.backend(), balance=balance))
            self.assertEqual({b"a": 20}, self.answers(20))

    def test_backend_that_dies_is_left_and_then_used_again(self):
        main = self.backend("main")
        spare = self.backend("spare").address | {"backup": True}
        self.serve(base.channel(main, spare))
        worker = self.master.processes().worker
        waiting.until(
            lambda: self.master.ask(worker, "show stat").count("L4OK") == 2,
            "the first probes",
        )
        main.stop()
        self.assertEqual({b"spare": 5}, self.answers(5))
        self.assertEqual([False, True], self.health())
        self.backend("revived", port=main.port)
        waiting.until(lambda: self.ask().body == b"revived", "its return")

    def test_no_backend_gets_503(self):
        dead = self.dead_backend()
        for addresses in {dead.host: [dead.host]}, {dead.host: []}:
            self.serve(base.channel(dead, addresses=addresses))
            guest = self.guest()
            self.assert_refused(guest, guest.ask(), 503)
            self.assertEqual([False], self.health())

    def test_only_backend_is_used_the_moment_it_returns(self):
        dead = self.dead_backend()
        self.serve(base.channel(dead))
        self.assertEqual(503, self.ask().status)
        self.assertEqual([False], self.health())
        self.backend(port=dead.port)
        self.assertEqual(200, self.ask().status)
        self.assertEqual([True], self.health())

    def test_another_channels_change_does_not_revive_a_backend(self):
        probes = itertools.count()

        def ailing(message, reader, writer):
            # Later probes hang, so a new worker cannot find out for itself.
            if next(probes) == 0 or message.target != "/up":
                peers.answer(writer, b"ailing", status="500 Broken")

        checked = base.channel(
            self.backend(behaviour=ailing),
            self.backend("well"),
            health_check={"type": "http", "path": "/up"},
        )
        self.serve(checked)
        waiting.until(lambda: self.health() == [False, True], "a failure")
        self.serve(checked, base.channel(self.backend(), id=base.new_id()))
        self.assertEqual({b"well": 4}, self.answers(4))

    def test_closed_port_does_not_take_a_backend_from_its_other_ports(self):
        first = self.backend("a")
        self.backend("b", host="127.0.0.2", port=first.port)
        closed = self.dead_backend().port
        self.serve(
            base.channel(
                {"host": "both.example"},
                addresses={"both.example": ["127.0.0.1", "127.0.0.2"]},
                ports=[first.port, closed],
            )
        )
        self.assertEqual(503, self.ask(port=closed).status)
        self.assertEqual(
            {b"a", b"b"}, {self.ask(port=first.port).body for _ in range(4)}
        )

    def test_source_balance_is_the_same_on_every_host_and_port(self):
        backends = [self.backend(name) for name in "abc"]

        def choices(listed, **caller):
            self.start()
            self.serve(base.channel(*listed, balance="source"))
            return [
                self.ask(guest_id=f"guest{n}", **caller).body
                for n in range(90)
            ]

        first = choices(backends)
        self.assertEqual({b"a", b"b", b"c"}, set(first))
        self.assertEqual(first, choices(backends[::-1], port=9090))
        for before, after in zip(first, choices(backends[1:]), strict=True):
            self.assertIn(before, (b"a", after))

    def test_http_health_check(self):
        status = ["500 Broken"]

        def ailing(message, reader, writer):
            peers.answer(writer, b"ailing", status=status[0])

        backend = self.backend(behaviour=ailing)
        check = {"type": "http", "path": "/up?a b='%41#$\u00e9", "interval": 1}
        self.serve(
            base.channel(
                backend,
                self.backend("well"),
                health_check=check,
                http={"host": "api.example"},
            )
        )
        waiting.until(lambda: self.health() == [False, True], "a failure")
        self.assertIn("500", self.counted().backends[0].detail)
        self.assertEqual({b"well": 4}, self.answers(4))
        self.assertEqual("/up?a%20b='%41%23$%C3%A9", backend.seen[0].target)
        self.assertEqual(["api.example"], backend.seen[0].get("Host"))
        status[0] = "200 OK"
        waiting.until(lambda: self.ask().body == b"ailing", "its return")


class TlsTest(base.HAProxyTestCase):
    def setUp(self):
        super().setUp()
        self.authority = certificates.Authority()
        self.trust = {"ca_certificate": self.authority.certificate}
        self.identity = self.authority.issue("api.example")

    def status(self, backend, host, tls, **fields):
        self.serve(
            base.channel(
                {"host": host, "port": backend.port},
                addresses={host: [backend.host]},
                http={"tls": tls},
                **fields,
            )
        )
        guest = self.guest()
        guest.send(b"GET / HTTP/1.1\r\nHost: api.example\r\n\r\n")
        return guest.read().status

    def test_certificate_and_name_are_verified(self):
        names = []
        context = self.identity.as_server()
        context.sni_callback = lambda _, name, __: names.append(name)
        backend = self.backend(context=context)
        stranger = {"ca_certificate": certificates.Authority().certificate}
        named = self.trust | {"server_name": "api.example"}
        for host, tls, status, name in [
            ("api.example", self.trust, 200, "api.example"),
            ("127.0.0.1", named, 200, "api.example"),
            ("other.example", self.trust, 503, "other.example"),
            ("127.0.0.1", self.trust, 503, None),
            ("api.example", stranger, 503, "api.example"),
            ("api.example", {}, 503, "api.example"),
        ]:
            self.assertEqual(status, self.status(backend, host, tls), host)
            self.assertEqual(name, names[-1])
        self.assertEqual(2, len(backend.seen))

    def test_each_backend_is_probed_by_its_own_name(self):
        backends, greeted = {}, collections.defaultdict(set)
        for name in "a.example", "b.example":
            context = self.authority.issue(name).as_server()
            context.sni_callback = lambda _, sni, __, name=name: greeted[
                name
            ].add(sni)
            backends[name] = self.backend(context=context)
        self.serve(
            base.channel(
                *({"host": n, "port": b.port} for n, b in backends.items()),
                addresses={name: ["127.0.0.1"] for name in backends},
                http={"tls": self.trust},
                health_check={"type": "http", "interval": 1},
            )
        )
        for name, backend in backends.items():
            probe = waiting.until(backend.seen.copy, "a probe")[0]
            self.assertEqual([name], probe.get("Host"))
            self.assertEqual({name}, greeted[name])

    def test_client_certificate_is_shown_to_backend_and_by_probes(self):
        backend = self.backend(context=self.identity.as_server(self.authority))
        self.assertIn(
            self.status(backend, "api.example", self.trust), (502, 503)
        )
        tls = self.trust | self.authority.issue("channel").as_client()
        check = {"type": "http", "path": "/up", "interval": 1}
        self.assertEqual(
            200, self.status(backend, "api.example", tls, health_check=check)
        )
        waiting.until(
            lambda: "/up" in [seen.target for seen in backend.seen], "a probe"
        )


class SignatureTest(base.HAProxyTestCase):
    def test_backend_can_verify_the_caller(self):
        backend = self.serve_one(signing_secret="new")
        self.ask(
            "/", "X-Channel-Signature: t=1,v1=00", port_id="", source="fd00::1"
        )
        self.assertEqual(1, len(backend.seen[0].get(signature.HEADER)))
        headers = dict(backend.seen[0].headers)
        self.assertEqual(
            signature.Caller(
                base.CHANNEL, **base.CALLER | {"port_id": None}, ip="fd00::1"
            ),
            signature.verify(headers, ["old", "new"]),
        )
        self.assertRaises(
            signature.InvalidSignature, signature.verify, headers, ["old"]
        )
