"""Drained backends, and the census that shows when they are empty."""

import dataclasses

from channelsvc.relay.api import capabilities, messages
from channelsvc.relay.api.connections import GetConnections
from channelsvc.relay.worker.udp import backend_socket
from channelsvc.relay.worker.upstream.pool import BackendPool
from channelsvc.tests.unit.relay import rig


class DrainingTest(rig.RigTestCase):
    def drain(self, drained, *others):
        self.rig.configure(
            backends=(rig.backend(drained, drain=True), *others)
        )

    def census(self, **request):
        return self.rig.shard.connections(GetConnections("channel", **request))

    def counts(self):
        return {x.server.port: x.connections for x in self.census().counts}

    def test_a_backup_takes_over_and_open_connections_go_on(self):
        old, spare = self.server, self.rig.server()
        guest, backend = self.connect()
        self.drain(old, rig.backend(spare, backup=True))
        self.rig.configure(health_check=messages.HealthCheck("tcp"))
        self.rig.upgrade()
        self.rig.wait(30)
        self.rig.dial(self.port)
        ports = [each.getsockname()[1] for each in (old, spare)]
        self.rig.until(lambda: self.counts() == dict.fromkeys(ports, 1))
        self.assert_quiet(old)
        self.assert_passes(guest, backend)
        rig.reset(guest)
        self.rig.until(lambda: self.counts() == {ports[1]: 1})
        self.assertEqual([ports[1]], [x.port for x in self.census().undrained])

    def test_with_all_drained_only_new_connections_are_refused(self):
        guest, backend = self.connect()
        self.drain(self.server)
        self.assert_reset(self.rig.dial(self.port))
        self.assert_quiet(self.server)
        self.assert_passes(backend, guest)
        self.assertEqual({"backend_unreachable": 1}, self.rig.usage.ended)

    def test_a_flow_stays_unless_it_has_never_been_answered(self):
        old, new = self.rig.server(rig.UDP), self.rig.server(rig.UDP)
        self.rig.configure(backends=(rig.backend(old),), balance="source")
        port = self.rig.listen(rig.UDP)
        answered, one_way, later = (
            self.rig.dial(port, kind=rig.UDP) for _ in range(3)
        )
        answered.send(b"question")
        self.rig.until(lambda: rig.readable(old))
        old.sendto(b"answer", old.recvfrom(100)[1])
        self.assertEqual(b"answer", self.rig.receive(answered))
        self.assert_passes(one_way, old)
        self.drain(old, rig.backend(new))
        self.assert_passes(later, new)
        self.rig.wait(backend_socket.UNANSWERED_SECONDS + 2)
        self.assert_passes(answered, old)
        self.assert_passes(one_way, new)

    def test_only_the_drained_backends_guests_move(self):
        def choices(*backends):
            pool = BackendPool()
            pool.configure(
                messages.Channel("c", "tcp", (), backends, "source")
            )
            orders = (pool.order(f"{n}", ("tcp", 1), 0) for n in range(200))
            return [order[0].backend.address for order in orders]

        a, b, c = map(messages.Backend, "abc")
        after = choices(a, b, dataclasses.replace(c, drain=True))
        pairs = zip(choices(a, b, c), after, strict=True)
        self.assertEqual(
            {("c", "a"), ("c", "b")}, {(x, y) for x, y in pairs if x != y}
        )

    def test_an_address_serves_while_any_of_its_backends_is_undrained(self):
        kept, drained = (
            rig.backend(self.server),
            rig.backend(self.server, drain=True),
        )
        for backends in (kept, drained), (drained, kept):
            self.rig.configure(backends=backends)
            self.assertEqual(1, len(self.census().undrained))
            self.assert_passes(*self.connect())

    def test_the_released_relay_keeps_the_channel_and_its_connections(self):
        self.connect()
        self.drain(self.server, messages.Backend("127.0.0.2"))
        check = messages.HealthCheck("http", hosts=("drained", "kept"))
        channel = dataclasses.replace(self.rig.channel, health_check=check)
        for known, hosts in (
            (None, None),
            (capabilities.OURS - {"Channel.backends.drain"}, ("kept",)),
        ):
            older = capabilities.UnsupportedFilter(known)
            [sent] = older.update(messages.RelayUpdate((channel,))).channels
            self.assertEqual(channel.backends[1:], sent.backends)
            self.assertEqual(hosts, sent.health_check.hosts)
        released = capabilities.UnsupportedFilter(None)
        [batch] = self.rig.shard.save()
        self.assertEqual(1, len(released.handover(*batch)[0].sessions))
        self.assertFalse(released.lists_connections)

    def test_the_limit_and_filters_narrow_the_list_and_not_the_counts(self):
        self.rig.configure(require="port")
        for source in rig.ALICE, rig.BOB, rig.BOB:
            self.assert_passes(*self.connect(source))
        self.rig.dial(self.port, rig.STRANGER)
        self.rig.wait(1)
        for request, expected in (
            ({"limit": 2}, (2, 3)),
            ({"limit": 9, "project_id": "other"}, (0, 0)),
            ({"limit": 9, "network_id": "other"}, (0, 0)),
            ({"limit": 9, "servers": ("127.0.0.1",)}, (3, 3)),
            ({"limit": 9, "servers": ("127.0.0.2",)}, (0, 0)),
            ({"limit": 9, "server_port": 1}, (0, 0)),
        ):
            found = self.census(**request)
            self.assertEqual(expected, (len(found.listed), found.matching))
            self.assertEqual([3], [each.connections for each in found.counts])
        [one] = self.census(limit=9, instance_id="alice-vm").listed
        self.assertEqual(
            (rig.ALICE, 4, 0, 1),
            (
                one.source,
                one.bytes_from_guest,
                one.bytes_to_guest,
                one.seconds,
            ),
        )
