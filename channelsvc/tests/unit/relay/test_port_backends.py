"""Backends that are reached through a tunnel, here to the same shard."""

import dataclasses

from channelsvc.host import proxy_v2, ticket
from channelsvc.relay.api import messages, port_backends
from channelsvc.relay.worker.upstream import tunnel
from channelsvc.tests.unit.relay import rig, tunnel_rig
from channelsvc.tests.unit.relay.tunnel_rig import GUEST, KEY, TARGET


class PortBackendTest(tunnel_rig.TunnelTestCase):
    def setUp(self):
        super().setUp()
        self.server = self.rig.guest
        target = dataclasses.replace(
            TARGET, project_id="publisher", ports=(self.rig.guest_port,)
        )
        self.rig.inbound, self.rig.consent = port_backends.at_guest(
            "channel", "far", (target,)
        )
        self.rig.plan()
        self.rig.add_dialer(self.rig.consent.id)
        self.rig.configure(protocol="tcp", backends=(self.backend(),))
        self.port = self.rig.listen()

    def route(self, port=None, port_id="port"):
        target = self.rig.target(scope_id="channel", port_id=port_id)
        key = ticket.target_key(KEY, target)
        port = port or self.rig.tunnel_port
        return messages.Route("127.0.0.1", port, target.port, key)

    def backend(self, *routes, port_id="port"):
        return messages.Backend(
            GUEST,
            self.rig.guest_port,
            port_id=port_id,
            network_id="far",
            routes=routes or (self.route(port_id=port_id),),
        )

    def health(self):
        return {x.port_id: x for x in self.rig.shard.counters().backends}

    def test_the_header_goes_first_and_the_bytes_count_once(self):
        self.rig.configure(proxy_protocol=True)
        guest = self.rig.dial(self.port)
        guest.send(b"query")
        backend = self.rig.accept(self.server)
        source, ids, rest = rig.parse_header(self.rig.receive(backend))
        self.assertEqual((rig.ALICE, "alice-vm"), (source, ids[0xE5]))
        self.assertEqual(b"query", rest)
        self.assert_passes(backend, guest, b"rows")
        counters = self.rig.shard.counters()
        self.assertEqual(["binding"], list(counters.bindings))
        self.assertEqual({}, counters.dialled)
        self.assertEqual(4, self.rig.usage.bytes_to_guests)

    def test_the_backends_end_uses_its_own_projects_share(self):
        used = self.rig.shard._context.descriptors.used
        publisher, owner = used("project:publisher"), used("own:far")
        self.rig.dial(self.port)
        self.rig.accept(self.server)
        self.assertEqual(owner, used("own:far"))
        self.assertEqual(publisher + 2, used("project:publisher"))

    def test_each_host_is_tried_and_those_that_failed_come_last(self):
        closed, mute = self.rig.server(listen=False), self.rig.server()
        routes = [self.route(x.getsockname()[1]) for x in (closed, mute)]
        self.rig.configure(backends=(self.backend(*routes, self.route()),))
        guest = self.rig.dial(self.port)
        self.rig.accept(mute)
        self.rig.wait(self.rig.context.settings.connect_timeout + 0.1)
        self.assert_passes(guest, self.rig.accept(self.server))
        self.assert_passes(*self.connect())
        self.assert_quiet(mute)

    def test_whatever_is_not_a_tunnel_listener_gets_no_byte(self):
        other = self.rig.server()
        route = self.route(other.getsockname()[1])
        self.rig.configure(backends=(self.backend(route),))
        guest = self.rig.dial(self.port)
        guest.send(b"attack")
        peer = self.rig.accept(other)
        peer.send(b"x" * ticket.GREETING_BYTES)
        self.assertEqual(b"", self.rig.receive(peer))
        self.assert_reset(guest)

    def test_a_failed_tunnel_asks_for_a_refresh_but_not_too_often(self):
        wrong = dataclasses.replace(self.route(), key=bytes(32))
        self.rig.configure(backends=(self.backend(wrong),))
        for expected in (["far"], ["far", "far"]):
            for _ in range(3):
                self.assert_reset(self.rig.dial(self.port))
            asked = [each.network_id for each in self.rig.refresh_requests]
            self.assertEqual(expected, asked)
            self.rig.wait(tunnel.REFRESH_SECONDS)
        self.assertIn("valid ticket", self.health()["port"].detail)

    def test_a_slow_tunnel_asks_early_and_follows_a_vm_that_has_moved(self):
        old_host = self.route(self.rig.server().getsockname()[1])
        self.rig.configure(backends=(self.backend(old_host),))
        guest = self.rig.dial(self.port)
        self.rig.wait(tunnel.SLOW_SECONDS + 0.1)
        self.assertEqual(1, len(self.rig.refresh_requests))
        self.rig.configure(backends=(self.backend(),))
        self.rig.wait(self.rig.context.settings.connect_timeout)
        self.assert_passes(guest, self.rig.accept(self.server))

    def test_a_refusal_by_the_guest_is_the_backends_failure(self):
        self.server.close()
        self.assert_reset(self.rig.dial(self.port))
        self.assertEqual([], self.rig.refresh_requests)
        self.assertIn("guest refused", self.health()["port"].detail)

    def test_backends_of_one_address_are_told_apart(self):
        down = dataclasses.replace(self.backend(port_id="down"), routes=())
        self.rig.configure(backends=(down, self.backend()))
        self.assert_passes(*self.connect())
        self.assertEqual(
            {"down": False, "port": True},
            {key: each.healthy for key, each in self.health().items()},
        )

    def test_health_checks_go_through_the_tunnel(self):
        check = messages.HealthCheck("http", "/up", 1)
        self.rig.configure(health_check=check, proxy_protocol=True)
        while not rig.readable(self.server):
            self.rig.wait(0.1)
            self.assertLess(self.rig.now, 1010)
        probe = self.rig.accept(self.server)
        request = self.rig.receive(probe)
        self.assertTrue(request.startswith(proxy_v2.LOCAL + b"GET /up "))
        probe.send(b"HTTP/1.1 200 OK\r\n")
        self.rig.until(lambda: self.health()["port"].observed.check_passes)
        self.rig.tunnels.configure(bytes(32), [])
        self.rig.wait(10)
        self.assertIn("health check: tunnel", self.health()["port"].detail)
        self.assertEqual(1, len(self.rig.refresh_requests))

    def test_a_short_health_check_gets_past_a_dead_host(self):
        mute = self.route(self.rig.server().getsockname()[1])
        self.rig.configure(
            backends=(self.backend(mute, self.route()),),
            health_check=messages.HealthCheck("tcp", interval=1),
        )
        self.rig.wait(5)
        self.assertTrue(self.health()["port"].observed.check_passes)

    def test_the_backends_host_can_revoke_it(self):
        guest, backend = self.connect()
        self.assert_passes(guest, backend)
        self.rig.plan(targets=())
        self.assert_reset(guest)
        self.assert_reset(backend)
