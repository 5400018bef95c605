"""What a host makes of a plan's port backends."""

import dataclasses

from channelsvc.agent.backends import addresses
from channelsvc.agent.haproxy import time_wait
from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.render import servers
from channelsvc.agent.monitoring import backend_check
from channelsvc.agent.reconcile import legs, planner
from channelsvc.agent.sites.site import Endpoint, Site
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.wire.plan import Guest, PortRoute, Published, Tunnel
from channelsvc.tests import base
from channelsvc.tests.unit.agent import samples

PORT = "00000000-0000-4000-8000-000000000001"
TUNNEL = Tunnel(address="192.0.2.11", port=9795, keys={"1688": "ab" * 32})
SITE = Site("static", sources=(Endpoint("blue", 1, 2, "169.254.169.254"),))


def routed(*tunnels):
    route = PortRoute(
        network_id="blue",
        ip_address="10.0.0.10",
        project_id="publisher",
        tunnels=list(tunnels),
    )
    return {PORT: route}


def resolved(port_routes, *more, previous=None, **fields):
    channel = samples.channel(
        backends=[Backend(port_id=PORT), *more],
        port_routes=port_routes,
        allowed_cidrs=[],
        **fields,
    )
    return addresses.resolve(channel, lambda name: None, previous)


class CallersHostTest(base.TestCase):
    def test_without_a_route_its_address_is_given_to_nothing(self):
        before = resolved(routed(TUNNEL))
        [backend] = addresses.for_relay(before).backends
        self.assertEqual("192.0.2.11", backend.routes[0].address)
        for routes in {}, routed():
            # Nor does a name that is still being looked up keep the old route.
            tcp = resolved(
                routes, Backend(host="slow.example"), previous=before
            )
            self.assertEqual((), addresses.for_relay(tcp).backends)
            self.assertEqual([], backend_check.targets(tcp))
            self.assertIn(PORT, tcp.errors)
            http = resolved(routes, protocol="http")
            stale = HttpChannel(http.plan, before.addresses)
            self.assertEqual([], servers.servers(stale))
            self.assertEqual({}, legs.for_haproxy(http))

    def test_a_move_changes_nothing_that_haproxy_loads(self):
        moved = TUNNEL.model_copy(update={"address": "192.0.2.12"})
        both = [resolved(routed(x), protocol="http") for x in (TUNNEL, moved)]
        old, new = (
            [*servers.rules(HttpChannel(x.plan, x.addresses))] for x in both
        )
        self.assertEqual(old, new)
        self.assertNotIn("10.0.0.10", str(old))
        old, new = map(legs.for_haproxy, both)
        self.assertEqual(old.keys(), new.keys())
        self.assertNotEqual(old, new)

    def test_haproxys_legs_use_the_share_of_the_backends_project(self):
        http = resolved(routed(TUNNEL), protocol="http")
        [leg] = legs.for_haproxy(http).values()
        self.assertEqual("publisher", leg.project_id)

    def test_the_hosts_own_sockets_to_its_address_are_not_swept(self):
        opened = []
        self.patch(time_wait.tcp_sockets, "Table", lambda: opened.append(1))
        http = resolved(
            routed(TUNNEL), protocol="http", http={"websocket": True}
        )
        channels = [HttpChannel(http.plan, http.addresses)]
        self.assertEqual(1, len(servers.servers(channels[0])))
        time_wait.TimeWaitSweeper(lambda: channels).task.run_if_due()
        self.assertEqual([], opened)

    def test_an_http_channel_with_several_ports_needs_the_backends(self):
        error = self.assertRaises(
            ValueError, resolved, {}, protocol="http", ports=[81, 82]
        )
        self.assertIn("backends[0].port: is required", str(error))


class BackendsHostTest(base.TestCase):
    def desired(self, address="10.0.0.10", fresh=True):
        plan = samples.network(
            bound=False,
            guests=[Guest(port_id=PORT, ip_address=address, project_id="a")],
            published=[Published(channel_id="c", ports={PORT: [22]})],
        )
        own = legs.at_guests(plan, [SITE])
        return planner.DesiredNetwork("blue", fresh, legs=own)

    def applied(self):
        first = planner.plan(self.desired(), None)
        bindings = {each.id: each for each in first.bind}
        return planner.AppliedNetwork(first.callers, bindings, first.open)

    def test_a_new_address_keeps_the_dialer(self):
        actions = planner.plan(self.desired("10.0.0.20"), self.applied())
        [binding] = actions.bind
        self.assertEqual(
            [("10.0.0.20", (22,))],
            [(x.address, x.ports) for x in binding.targets],
        )
        self.assertEqual(
            planner.Actions("blue"), dataclasses.replace(actions, bind=[])
        )

    def test_a_saved_plan_opens_no_leg_that_the_relay_has_lost(self):
        saved, held = self.desired(fresh=False), planner.held([self.applied()])
        self.assertEqual(saved.legs, planner.still_open(saved, held).legs)
        self.assertEqual([], planner.still_open(saved, {}).legs)
        older = self.desired("10.0.0.9", fresh=False)
        self.assertEqual([], planner.still_open(older, held).legs)
