"""Operating statuses, as they are derived from stored reports."""

from channelsvc.model.intent.kinds import HealthCheck
from channelsvc.model.intent.rpc import RpcSettings
from channelsvc.model.wire.operation import Operation
from channelsvc.model.wire.report import BackendHealth, Usage
from channelsvc.tests.unit.conductor import base

UP = BackendHealth(host="192.0.2.1", healthy=True)
DOWN = BackendHealth(host="192.0.2.2", healthy=False, detail="refused")


def seen(reach, refusing=False):
    return {"cause": Operation(reach, refusing).to_cause()}


class OperatingStatusTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.put(base.network())
        self.offer()

    def offer(self, **fields):
        self.binding = self.bind(self.blue.id, self.add_channel(**fields))

    def after(self, *reports):
        """Return the operating status once a host has sent each report."""
        for number, fields in enumerate(reports):
            self.report(
                f"node{number}",
                full=True,
                anchors=["namespace:blue"],
                bindings=[self.serving(self.binding, **fields)],
            )
        return self.status(self.binding).operating

    def test_two_hosts(self):
        failed = {"state": "failed"}
        cases = [
            (seen("all"), seen("all"), "ONLINE"),
            (seen("all"), seen("untried"), "ONLINE"),
            (seen("all"), seen("none"), "DEGRADED"),
            (seen("all"), seen("untried", True), "DEGRADED"),
            (seen("some"), seen("untried"), "DEGRADED"),
            (seen("none"), seen("untried"), "OFFLINE"),
            (seen("unmeasured"), seen("untried"), "UNKNOWN"),
            (seen("none") | {"revision": 0}, seen("untried"), "UNKNOWN"),
            (failed, seen("untried"), "DEGRADED"),
            (failed, failed, "OFFLINE"),
        ]
        self.assertEqual(
            cases, [(a, b, self.after(a, b).status) for a, b, _ in cases]
        )

    def test_only_admins_see_host_names(self):
        hidden = self.after(seen("all"), seen("none")).detail
        self.assertEqual("on 1 of 2 hosts: no backend answers", hidden)
        shown = self.status(self.binding, show_hosts=True).operating.detail
        self.assertEqual("on node1: no backend answers", shown)

    def test_what_a_dead_agent_said_does_not_count(self):
        for reach in "all", "none":
            self.after(seen(reach))
            self.clock.now += 31
            self.assertEqual(
                ("UNKNOWN", "the channel agent is not reporting"), self.after()
            )

    def test_a_released_agent_is_judged_by_backend_health(self):
        self.offer(protocol="tcp", ports=[1])
        answered = Usage(bytes_to_guests=1)
        cases = [
            ({"backends": [UP]}, "UNKNOWN"),
            ({"backends": [UP], "usage": answered}, "ONLINE"),
            ({"backends": [UP, DOWN]}, "DEGRADED"),
            ({"backends": [DOWN]}, "OFFLINE"),
        ]
        self.assertEqual(cases, [(x, self.after(x).status) for x, _ in cases])
        self.offer(protocol="tcp", health_check=HealthCheck(type="tcp"))
        self.assertEqual("ONLINE", self.after({"backends": [UP]}).status)
        # Any guest could have dialled a port on which nothing listens.
        self.offer(protocol="tcp", ports=[2, 3])
        self.assertEqual("DEGRADED", self.after({"backends": [DOWN]}).status)

    def test_rpc_is_online_while_a_guest_is_connected(self):
        rpc = RpcSettings(
            bus="main", exchange="trove", topic="g.{instance_id}"
        )
        self.offer(protocol="rpc", backends=[], rpc=rpc)
        cases = [
            ({"cause": "reach=untried guest=connected"}, "ONLINE"),
            ({"cause": "reach=untried guest=absent"}, "OFFLINE"),
            ({"cause": "reach=untried guest=unseen"}, "UNKNOWN"),
            (seen("untried"), "UNKNOWN"),
            (seen("untried", True), "DEGRADED"),
            ({"state": "partial"}, "DEGRADED"),
            ({"state": "waiting"}, "UNKNOWN"),
            ({"state": "failed", "cause": "bridge_down"}, "OFFLINE"),
        ]
        self.assertEqual(cases, [(x, self.after(x).status) for x, _ in cases])
