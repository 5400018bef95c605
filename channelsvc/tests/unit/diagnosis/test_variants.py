"""The rarer variants of hops. Whole-system tests cause the usual ones."""

from channelsvc.api.diagnosis import guest, hosts
from channelsvc.api.diagnosis.facts import Facts
from channelsvc.model.intent import history
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.observed.network import Network
from channelsvc.model.observed.traits import Traits
from channelsvc.model.status import HostState
from channelsvc.model.wire import causes
from channelsvc.model.wire.probe import (
    GuestPort,
    GuestSubnet,
    Probe,
    SecurityRule,
)
from channelsvc.model.wire.report import BindingReport
from channelsvc.tests import base
from channelsvc.tests.unit.conductor.base import new_id


def subnet(cidr="10.0.0.0/24", **fields):
    return GuestSubnet(id="s", cidr=cidr, **{"enable_dhcp": True} | fields)


def rule(**fields):
    defaults = {"direction": "egress", "ethertype": "IPv4"}
    return SecurityRule(**defaults | fields)


def case(mode="link_local", address="169.254.169.254", **fields):
    channel = Channel(
        name="dns",
        project_id="admin",
        protocol="tcp_udp",
        ports=[53],
        backends=[Backend(host="a")],
        **history.new(),
    )
    binding = Binding(
        channel_id=channel.id,
        network_id=new_id(),
        project_id="alice",
        decision="approved",
        mode=mode,
        **history.new(),
    )
    port = {
        "id": "p",
        "project_id": "alice",
        "enabled": True,
        "status": "ACTIVE",
        "on_ovn": True,
        "subnets": [subnet()],
        "security_groups": ["g"],
    }
    found = Facts(binding, channel, False, False, True, [], "", [address])
    found.guest, found.sees_guest = GuestPort(**port | fields), True
    return found


class GuestTest(base.TestCase):
    def test_routes(self):
        routed = [subnet(enable_dhcp=False, has_router=True)]
        ipv6 = [subnet("fd00::/64")]
        own = {"169.254.169.254/32": "10.0.0.2"}
        for result, words, each in (
            ("passed", "offers", case()),
            ("failed", "is DOWN", case(status="DOWN")),
            ("warning", "direct", case(vnic_type="direct")),
            ("failed", "no DHCP", case(subnets=routed)),
            ("passed", "offers", case(subnets=routed, on_ovn=False)),
            ("failed", "option 121", case(dhcp_options={"121": "0.0.0.0/0"})),
            ("failed", "no IPv4", case(subnets=ipv6)),
            ("passed", "fe80", case(address="fe80::a9fe:a9fe", subnets=ipv6)),
            (
                "passed",
                "offers",
                case(
                    subnets=[
                        subnet(host_routes=own, neutron_addresses=["10.0.0.2"])
                    ]
                ),
            ),
            ("passed", "on its subnet", case("port", "10.0.0.5")),
            ("failed", "no router", case("port", "10.0.1.5")),
            (
                "passed",
                "a router",
                case(
                    "port",
                    "10.0.1.5",
                    subnets=[subnet(routed_to=["10.0.1.0/24"])],
                ),
            ),
        ):
            found = guest.route(each)
            self.assertEqual(result, found.result, found)
            self.assertIn(words, found.detail)

    def test_an_isolated_subnet_fails_its_own_guests_alone(self):
        def results(each):
            report = BindingReport(
                id=each.binding.id,
                revision=each.binding.revision,
                channel_revision=each.channel.revision,
                state="partial",
                cause="isolated_subnet",
            )
            each.host_states = [HostState("node1", "alive", report)]
            hops = hosts.site, hosts.listener, guest.route
            return [hop(each).result for hop in hops]

        routed = case(on_ovn=False, subnets=[subnet(has_router=True)])
        self.assertEqual(["passed"] * 3, results(routed))
        isolated = case(on_ovn=False)
        self.assertEqual(["passed", "passed", "failed"], results(isolated))
        self.assertIn("router add subnet", guest.route(isolated).command)
        isolated.guest, isolated.guest_unread = None, "it needs a guest"
        self.assertEqual("failed", results(isolated)[0])

    def test_a_port_serves_only_its_own_segment(self):
        peers = {"10.0.1.0/24": "10.0.0.1"}
        joined = subnet(routed_to=[*peers, "10.0.2.0/24"], host_routes=peers)
        for address, result, words in (
            ("10.0.0.5", "passed", "on its subnet"),
            ("10.0.1.5", "failed", "another segment"),
            ("10.0.2.5", "passed", "a router"),
        ):
            routed = case("port", address, subnets=[joined])
            key = routed.binding.network_id
            routed.network = Network(
                id=key,
                project_id="alice",
                anchors=Traits(segmented=True).as_anchors(key),
            )
            found = guest.route(routed)
            self.assertEqual(result, found.result, found)
            self.assertIn(words, found.detail)

    def test_security_groups(self):
        ranged = {"port_range_min": 50, "port_range_max": 53}
        for result, rules in (
            ("passed", [rule()]),
            ("passed", [rule(protocol="6"), rule(protocol="udp", **ranged)]),
            ("passed", [rule(remote_ip_prefix="169.254.0.0/16")]),
            ("failed", []),
            ("failed", [rule(protocol="tcp")]),
            ("failed", [rule(direction="ingress"), rule(ethertype="IPv6")]),
            ("failed", [rule(port_range_min=54, port_range_max=99)]),
            ("failed", [rule(port_range_min=1, port_range_max=52)]),
            ("failed", [rule(remote_ip_prefix="10.0.0.0/8")]),
            ("failed", [rule(remote_group_id="g")]),
            ("unchecked", [rule(remote_address_group_id="a")]),
            ("unchecked", None),
        ):
            found = guest.security_group(case(rules=rules))
            self.assertEqual(result, found.result, rules)

    def test_a_stateless_group_must_let_replies_in(self):
        found = guest.security_group(case(rules=[rule()], stateful=False))
        self.assertIn("--ingress --protocol udp", found.command)
        both = [rule(), rule(direction="ingress")]
        found = guest.security_group(case(rules=both, stateful=False))
        self.assertEqual("passed", found.result)

    def test_ports_with_no_groups(self):
        bare = {"rules": [], "security_groups": []}
        self.assertEqual("failed", guest.security_group(case(**bare)).result)
        found = guest.security_group(case(port_security=False, **bare))
        self.assertEqual("passed", found.result)

    def test_another_projects_groups_are_not_described(self):
        foreign = case(rules=[])
        foreign.sees_guest = False
        self.assertEqual("unchecked", guest.security_group(foreign).result)


class HostTest(base.TestCase):
    def test_each_fault_of_placing_has_its_own_remedy(self):
        unplaced = case("port")
        for unplaced.conductor_fault, command in {
            causes.NO_GATEWAY: "agent list --gateway",
            causes.GATEWAYS_DRAINED: "agent list --gateway",
            causes.NO_GATEWAY_REACHES: "agent list --gateway",
            "Neutron refused a gateway": "channelsvc-conductor",
        }.items():
            self.assertIn(command, hosts.site(unplaced).command)

    def test_a_port_on_a_drained_gateway_is_a_warning(self):
        for mode, result in ("port", "warning"), ("link_local", "passed"):
            facts = case(mode)
            facts.host_states = [HostState("gw1", "alive", drain=True)]
            self.assertEqual(result, hosts.agent(facts).result)

    def test_a_lost_port_is_known_by_its_flag_and_not_the_words(self):
        lost = case("port")
        lost.conductor_fault, lost.port_lost = (
            "in another release's words",
            True,
        )
        self.assertIn("--mode port", hosts.site(lost).command)

    def test_a_remedy_follows_the_cause_and_not_the_words(self):
        placed = case("port")
        for cause, command in {
            "": "journalctl -u channelsvc-agent",
            "of_a_later_release": "journalctl -u channelsvc-agent",
            "agent_too_old": "openstack channel agent list",
            "relay_too_old": "openstack channel agent list",
            "bridge_too_old": "openstack channel agent list",
            "haproxy_down": "systemctl restart channelsvc-haproxy",
        }.items():
            report = BindingReport(
                id=placed.binding.id,
                revision=placed.binding.revision,
                channel_revision=placed.channel.revision,
                state="failed",
                detail="a gateway's relay is running, and already in use",
                cause=cause,
                addresses=["10.0.0.5"],
            )
            placed.host_states = [HostState("node1", "alive", report)]
            self.assertEqual(command, hosts.listener(placed).command)

    def test_the_relays_counts_say_nothing_of_a_link(self):
        linked = case()
        linked.binding = linked.binding.model_copy(update={"link": "unix"})
        linked.probes["node1"] = Probe(limits_hit=[])
        self.assertEqual("unchecked", hosts.limits(linked).result)

    def test_a_hosts_ceiling_is_not_for_the_channel_to_raise(self):
        full = case()
        full.probes["node1"] = Probe(limits_hit=["memory_ceiling"])
        found = hosts.limits(full)
        self.assertEqual(("failed", ""), (found.result, found.command))
        self.assertIn("[relay]", found.remedy)

    def test_each_ceiling_names_the_setting_that_raises_it(self):
        full = case()
        for reasons, settings in (
            (["http_ceiling"], ["[haproxy] max_descriptors"]),
            (["port_ceiling"], ["ip_local_port_range", "TCP timestamps"]),
            (["http_ceiling", "rate_limit"], ["[haproxy]", "owner"]),
        ):
            full.probes["node1"] = Probe(limits_hit=reasons)
            remedy = hosts.limits(full).remedy
            self.assertNotIn("[relay]", remedy)
            for setting in settings:
                self.assertIn(setting, remedy)


class NamesTest(base.TestCase):
    def test_refused_names_are_a_warning_that_says_how_to_resolve_them(self):
        for mode, words in (
            ("link_local", "169.254.169.254:9797/hosts"),
            ("port", "to 10.0.0.5; the catalogue does not list"),
        ):
            facts = case(mode, "10.0.0.5")
            facts.channel = Channel(
                name="web",
                project_id="admin",
                protocol="tls",
                ports=[443],
                hostnames=["a.test"],
                backends=[Backend(host="a")],
                **history.new(),
            )
            facts.probes = {"host": Probe(limits_hit=[])}
            self.assertEqual("passed", hosts.limits(facts).result)
            facts.probes["other"] = Probe(
                limits_hit=[], names_refused=["name_missing"]
            )
            found = hosts.limits(facts)
            self.assertEqual("warning", found.result)
            self.assertIn("gave no name", found.detail)
            self.assertIn("as a.test", found.remedy)
            self.assertIn(words, found.remedy)
