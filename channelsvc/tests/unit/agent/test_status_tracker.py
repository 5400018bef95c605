import errno

from channelsvc.agent.reconcile import outcomes
from channelsvc.agent.reconcile.planner import DesiredBinding, DesiredNetwork
from channelsvc.agent.reconcile.status_tracker import (
    RELAY_GRACE,
    StatusTracker,
)
from channelsvc.agent.sites import site
from channelsvc.agent.sites.site import Device, Listener, Namespace
from channelsvc.agent.status import SERVING
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.observed.traits import Traits
from channelsvc.tests import base
from channelsvc.tests.unit.agent import samples

TAKEN = OSError(errno.EADDRINUSE, "")


def site_of(name, *addresses, device="eth0", up=True):
    namespace = Namespace(name, 1, (Device(2, device, up, addresses),))
    [found] = site.find(namespace).values()
    return found


READY = site_of("ovnmeta-1", LINK_LOCAL_IPV4, LINK_LOCAL_IPV6)
ROUTER = site_of("qrouter-1", "10.0.0.1", device="qr-1")


class StatusTrackerTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.clock = samples.Clock()
        self.tracker = StatusTracker(lambda wanted: [], self.clock)

    def outcome(self, *sites, faults=(), anchors=(), **channel):
        plan = samples.network().model_copy(update={"anchors": list(anchors)})
        wanted = DesiredBinding(
            samples.binding(), samples.channel(**channel), sites
        )
        [status] = self.tracker.statuses(
            DesiredNetwork("blue", True, [wanted]),
            plan,
            None if faults is None else dict(faults),
        )
        return status.outcome

    def fault_on(self, endpoint, error=TAKEN):
        listener = Listener("b1", endpoint, "tcp", 1688)
        return {listener: outcomes.cannot_listen(listener, error)}

    def test_an_address_that_never_comes_points_to_port_mode(self):
        for not_ready, cause in (
            (site_of("ovnmeta-1"), "DHCP"),
            (site_of("ovnmeta-1", LINK_LOCAL_IPV4, up=False), "DHCP"),
            (site_of("qdhcp-1", "10.0.0.2"), "enable_isolated_metadata"),
            (site_of("qrouter-1", device="qr-1"), "router's port"),
        ):
            self.assertEqual("serving", self.outcome(READY).state)
            self.assertEqual("waiting", self.outcome(not_ready).state)
            self.assertEqual({"blue"}, self.tracker.needs_retry)
            self.clock.now += 15
            outcome = self.outcome(not_ready)
            self.assertEqual("failed", outcome.state)
            self.assertIn(cause, outcome.detail)
            self.assertIn("port mode", outcome.detail)
            self.assertEqual("needs_port_mode", outcome.cause)
            # An event will end it, so it costs no more passes.
            self.assertEqual(set(), self.tracker.needs_retry)

    def test_a_router_excuses_a_dhcp_namespace_without_the_address(self):
        dhcp = site_of("qdhcp-1", "10.0.0.2")
        self.assertEqual(SERVING, self.outcome(dhcp, anchors=["device:qr-1"]))

    def test_a_router_does_not_excuse_it_for_an_isolated_subnet(self):
        traits = Traits(isolated_subnet="10.0.2.0/24")
        anchors = ["device:qr-1", *traits.as_anchors("blue")]
        holding = site_of("qdhcp-1", LINK_LOCAL_IPV4)
        lacking = site_of("qdhcp-1", "10.0.0.2")
        for sites in [lacking], [lacking, ROUTER]:
            self.assertEqual(SERVING, self.outcome(holding, anchors=anchors))
            outcome = self.outcome(*sites, anchors=anchors)
            self.assertEqual("waiting", outcome.state)
            self.clock.now += 15
            outcome = self.outcome(*sites, anchors=anchors)
            self.assertEqual("partial", outcome.state)
            self.assertEqual("isolated_subnet", outcome.cause)
            self.assertIn("10.0.2.0/24", outcome.detail)

    def test_metadata_needs_no_dhcp_namespace_behind_a_router(self):
        dhcp = site_of("qdhcp-1", LINK_LOCAL_IPV4)
        nova = {
            "protocol": "http",
            "ports": [80],
            "http": {"nova_metadata": True},
        }
        routed = ["device:qr-1"]
        isolated = Traits(isolated_subnet="10.0.2.0/24").as_anchors("blue")
        for sites, anchors, state, cause in (
            ([dhcp, ROUTER], routed, "serving", ""),
            ([dhcp], routed, "serving", ""),
            ([dhcp], routed + isolated, "partial", "metadata_in_dhcp"),
            ([dhcp], [], "failed", "metadata_in_dhcp"),
            ([READY], [], "failed", "metadata_not_moved"),
        ):
            found = self.outcome(*sites, anchors=anchors, **nova)
            self.assertEqual((state, cause), (found.state, found.cause))

    def test_one_site_of_two_is_partial(self):
        dhcp = site_of("qdhcp-1", LINK_LOCAL_IPV4)
        self.assertEqual(
            "partial", self.outcome(dhcp, ROUTER, ports=[53]).state
        )
        self.assertEqual("failed", self.outcome(ROUTER, ports=[9697]).state)

    def test_a_taken_port_is_retried_and_partial_on_ipv6_alone(self):
        for endpoint, state in zip(
            READY.endpoints, ["failed", "partial"], strict=True
        ):
            outcome = self.outcome(READY, faults=self.fault_on(endpoint))
            self.assertEqual(state, outcome.state)
            self.assertEqual("port_in_use", outcome.cause)
            self.assertEqual({"blue"}, self.tracker.needs_retry)

    def test_a_cause_is_never_read_from_the_words(self):
        taken = self.outcome(READY, faults=self.fault_on(READY.endpoints[0]))
        faults = self.fault_on(READY.endpoints[0], taken.detail)
        self.assertEqual("", self.outcome(READY, faults=faults).cause)

    def test_a_namespace_that_goes_mid_pass_is_no_error(self):
        faults = self.fault_on(READY.endpoints[0], OSError(errno.ENOENT, ""))
        self.assertEqual("waiting", self.outcome(READY, faults=faults).state)

    def test_an_absent_relay_becomes_an_error(self):
        self.assertEqual("waiting", self.outcome(READY, faults=None).state)
        self.clock.now += RELAY_GRACE
        self.assertEqual("failed", self.outcome(READY, faults=None).state)
