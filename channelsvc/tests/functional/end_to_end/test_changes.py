"""Changes through the API reach live traffic, and only the right traffic."""

import socket
import subprocess

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import end_to_end


class ChangesTest(end_to_end.EndToEndTestCase):
    def held(self, channel):
        """Bind both networks; return alice's binding and two connections."""
        binding = self.bind(channel, self.blue)
        self.bind(channel, self.red)
        connections = [self.connect(g, 1688) for g in (self.alice, self.bob)]
        for connection in connections:
            self.say(connection)
        return binding, *connections

    def test_a_new_backend_gets_only_new_connections(self):
        channel = self.line_channel(name="old")
        binding, held, _ = self.held(channel)
        new = self.backend(backends.tcp_backend, "new")
        self.edit(
            channel,
            backends=[{"host": "localhost", "port": new.port}],
            ports=[1688, 1689],
        )
        self.await_status(binding)
        self.assertEqual("old", self.say(held)["backend"])
        for port in (1688, 1689):
            fresh = self.connect(self.alice, port)
            self.assertEqual("new", self.say(fresh)["backend"])

    def test_a_new_http_backend_serves_as_soon_as_it_is_active(self):
        channel = self.web_channel()
        binding = self.bind(channel, self.blue)
        for name in "abc":
            new = self.backend(backends.http_backend, name)
            self.edit(
                channel, backends=[{"host": "127.0.0.1", "port": new.port}]
            )
            self.await_status(binding)
            self.assertEqual(name, self.seen_as(self.alice)["backend"])

    def test_an_unbind_ends_only_its_own_connections(self):
        binding, alices, bobs = self.held(self.line_channel())
        self.unbind(binding)
        self.assert_cut_off(alices)
        self.await_refused(self.alice, 1688)
        self.say(bobs)

    def test_disabling_ends_connections_and_enabling_serves_again(self):
        channel = self.line_channel()
        binding, alices, bobs = self.held(channel)
        self.edit(channel, enabled=False)
        self.assert_cut_off(alices)
        self.assert_cut_off(bobs)
        self.await_status(binding, "DISABLED")
        self.edit(channel, enabled=True)
        self.await_status(binding)
        self.say(self.connect(self.alice, 1688))

    def test_narrowing_port_ids_ends_the_others_connections(self):
        neighbour = self.blue.add_guest("10.0.0.11")
        self.publish()
        binding, alices, bobs = self.held(self.line_channel())
        neighbours = self.connect(neighbour, 1688)
        self.say(neighbours)
        self.api(
            "PATCH",
            f"/bindings/{binding['id']}",
            {"binding": {"port_ids": [neighbour.port_id]}},
            "alice",
        )
        self.assert_cut_off(alices)
        self.say(neighbours), self.say(bobs)

    def test_raising_require_ends_lesser_callers_connections(self):
        self.alice.instance_id = None
        self.publish()
        channel = self.line_channel()
        _, alices, bobs = self.held(channel)
        self.edit(channel, require="instance")
        self.assert_cut_off(alices)
        self.say(bobs)

    def test_withdrawing_a_share_ends_that_projects_connections(self):
        channel = self.line_channel(visibility="shared")
        for project in ("alice", "bob"):
            self.api("PUT", f"/channels/{channel['id']}/projects/{project}")
        _, alices, bobs = self.held(channel)
        self.api("DELETE", f"/channels/{channel['id']}/projects/alice")
        self.assert_cut_off(alices)
        self.await_refused(self.alice, 1688)
        self.say(bobs)

    def test_narrowing_a_delegation_ends_its_channels_connections(self):
        def delegate(*cidrs):
            body = {"quota": {"backend_cidrs": cidrs}}
            self.api("PATCH", "/quotas/alice", body)

        def server(make, host):
            backend = self.backend(make, host, host)
            return {"host": host, "port": backend.port}

        lost, kept = "192.0.2.1", "192.0.2.2"
        for host in lost, kept:
            address = [f"{host}/32", "dev", "lo"]
            subprocess.run(["ip", "address", "add", *address], check=True)
            self.addCleanup(subprocess.run, ["ip", "address", "del", *address])
        delegate(lost, kept)
        own = {"project_id": "alice", "delegated": True}
        line = self.line_channel(
            backends=[server(backends.tcp_backend, lost)], **own
        )
        web = self.web_channel(
            backends=[server(backends.http_backend, lost)], **own
        )
        binding = self.bind(line, self.blue)
        self.bind(web, self.blue)
        self.bind(self.line_channel(1689), self.blue)
        held, other = (self.connect(self.alice, x) for x in (1688, 1689))
        kept_alive = self.alice.http(8082)
        self.addCleanup(kept_alive.close)
        kept_alive.request("GET", "/")
        self.assertIn(lost.encode(), kept_alive.getresponse().read())
        self.say(held)
        self.edit(line, backends=[server(backends.tcp_backend, kept)])
        self.await_status(binding)
        self.assertEqual(lost, self.say(held)["backend"])

        delegate(kept)
        self.assert_cut_off(held)
        self.assert_cut_off(kept_alive.sock)
        self.say(other)
        self.await_status(binding)
        fresh = self.connect(self.alice, 1688)
        self.assertEqual(kept, self.say(fresh)["backend"])

    def test_an_unbind_ends_http_connections_and_udp_flows(self):
        udp = self.channel(
            "udp",
            8125,
            self.backend(backends.udp_backend),
            proxy_protocol=True,
        )
        bindings = [self.bind(c, self.blue) for c in (self.web_channel(), udp)]
        web = self.alice.http(8082)
        self.addCleanup(web.close)
        web.request("GET", "/")
        self.assertIn(b"alice", web.getresponse().read())
        flow = self.connect(self.alice, 8125, kind=socket.SOCK_DGRAM)
        self.say(flow)
        for binding in reversed(bindings):
            self.unbind(binding)
        self.assert_cut_off(web.sock)
        self.assertRaises(ConnectionRefusedError, self.say, flow)

    def test_a_rule_serves_a_network_that_appears_later(self):
        channel = self.web_channel()
        rule = {
            "name": "all",
            "channel_id": channel["id"],
            "all_networks": True,
        }
        self.api("POST", "/rules", {"rule": rule})
        green = self.make_network("green", "bob")
        guest = green.add_guest("10.0.0.10")
        self.publish(green)
        waiting.until(lambda: self.get(guest)[0] == 200, "the rule to apply")
        self.assertEqual(green.id, self.seen_as(guest)["x-channel-network-id"])

    def test_usage_reaches_the_api(self):
        binding, _, _ = self.held(self.line_channel())
        waiting.until(
            lambda: self.reread(binding)["usage"]["connections"] == 1,
            "a usage report",
            timeout=90,
        )
        usage = self.reread(binding)["usage"]
        self.assertEqual(len("hello\n"), usage["bytes_from_guests"])
