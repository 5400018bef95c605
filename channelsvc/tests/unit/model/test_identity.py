import ipaddress
import uuid

import hypothesis
from hypothesis import strategies as st

from channelsvc.model.observed import identity
from channelsvc.model.observed.network import AddressPair, Network, Port
from channelsvc.tests import base, work


def port(number, project="alice", pairs=(), **fields):
    return Port(
        **{
            "id": str(uuid.UUID(int=number)),
            "project_id": project,
            "fixed_ips": [f"10.0.0.{number}"],
            "mac_address": f"fa:16:3e:00:00:{number:02x}",
            "instance_id": str(uuid.UUID(int=1000 + number)),
            "address_pairs": [AddressPair(cidr=cidr) for cidr in pairs],
        }
        | fields
    )


def look_up(address, *ports, trusted=True):
    network = Network(
        id=str(uuid.uuid4()),
        project_id="alice",
        trusted=trusted,
        ports=list(ports),
    )
    matches = [
        caller
        for caller in identity.callers(network)
        if ipaddress.ip_address(address) in ipaddress.ip_network(caller.prefix)
    ]
    return max(
        matches,
        key=lambda caller: ipaddress.ip_network(caller.prefix).prefixlen,
        default=None,
    )


def asserted(caller):
    return caller and (caller.project_id, caller.port_id, caller.instance_id)


class IdentityTest(base.TestCase):
    def test_a_lone_holder_is_named_in_full(self):
        one = port(1)
        caller = look_up("10.0.0.1", one, port(2))
        self.assertEqual(("alice", one.id, one.instance_id), asserted(caller))
        self.assertEqual([one.mac_address], caller.macs)

    def test_holders_are_listed_only_where_strict_says_less(self):
        def holders(*ports):
            network = Network(
                id=str(uuid.uuid4()), project_id="alice", ports=list(ports)
            )
            return {x.prefix: x for x in identity.holders(network)}

        one = port(1)
        self.assertEqual({}, holders(one, port(2)))
        for other in (
            port(2, "bob", filtered=False),
            port(2, "bob", pairs=["10.0.0.0/24"]),
        ):
            found = holders(one, other)
            caller = found["10.0.0.1/32"]
            self.assertEqual(
                ("alice", one.id, one.instance_id), asserted(caller)
            )
            self.assertEqual([one.mac_address], caller.macs)
            self.assertEqual("bob", found["10.0.0.2/32"].project_id)
        twin = port(2, "bob", fixed_ips=["10.0.0.1"])
        self.assertNotIn("10.0.0.1/32", holders(one, twin))

    def test_an_address_that_nobody_holds_has_no_entry(self):
        self.assertIsNone(look_up("10.0.0.9", port(1, filtered=False)))

    def test_a_covering_pair_leaves_what_both_ports_share(self):
        caller = look_up("10.0.0.1", port(1), port(2, pairs=["10.0.0.0/24"]))
        self.assertEqual(("alice", None, None), asserted(caller))

    def test_an_unfiltered_port_of_another_project_leaves_nothing(self):
        caller = look_up("10.0.0.1", port(1), port(2, "bob", filtered=False))
        self.assertEqual((None, None, None), asserted(caller))

    def test_two_ports_of_one_server_still_name_it(self):
        one = port(1)
        two = port(2, pairs=["10.0.0.1"], instance_id=one.instance_id)
        self.assertEqual(
            ("alice", None, one.instance_id),
            asserted(look_up("10.0.0.1", one, two)),
        )

    def test_only_an_operators_network_names_another_project(self):
        visitor = port(1, "bob")
        self.assertEqual("bob", look_up("10.0.0.1", visitor).project_id)
        self.assertEqual(
            (None, None, None),
            asserted(look_up("10.0.0.1", visitor, trusted=False)),
        )

    def test_a_port_holds_its_ipv6_link_local_address(self):
        one = port(1)
        self.assertEqual(
            one.id, look_up("fe80::f816:3eff:fe00:1", one).port_id
        )

    def test_one_unknown_mac_leaves_none_listed(self):
        other = port(2, pairs=["10.0.0.1"], mac_address=None)
        self.assertEqual([], look_up("10.0.0.1", port(1), other).macs)

    def test_an_unanswered_instance_is_provisional(self):
        waiting = port(1, instance_id=None, instance_pending=True)
        self.assertTrue(look_up("10.0.0.1", waiting).provisional)
        self.assertFalse(look_up("10.0.0.2", waiting, port(2)).provisional)

    @hypothesis.settings(derandomize=True, deadline=None, database=None)
    @hypothesis.given(
        st.lists(
            st.tuples(
                st.sampled_from(["alice", "bob"]),
                st.lists(
                    st.builds(
                        "10.0.0.{}/{}".format,
                        st.integers(0, 7),
                        st.sampled_from([0, 29, 30, 31, 32]),
                    ),
                    max_size=2,
                ),
                st.booleans(),
            ),
            max_size=5,
        ),
        st.integers(0, 7),
    )
    def test_longest_match_equals_asking_every_port(self, shapes, last):
        ports = [
            port(number, project, pairs, filtered=filtered)
            for number, (project, pairs, filtered) in enumerate(shapes, 1)
        ]
        address = ipaddress.ip_address(f"10.0.0.{last}")
        holders = [
            each
            for each in ports
            if str(address) in each.fixed_ips
            or any(
                address in ipaddress.ip_network(pair.cidr)
                for pair in each.address_pairs
            )
        ]
        senders = holders + [each for each in ports if not each.filtered]
        expected = None
        if holders:
            columns = zip(
                *((p.project_id, p.id, p.instance_id) for p in senders),
                strict=True,
            )
            expected = tuple(
                values[0] if len(set(values)) == 1 else None
                for values in columns
            )
        self.assertEqual(expected, asserted(look_up(address, *ports)))
        if holders:
            macs = sorted(each.mac_address for each in holders)
            self.assertEqual(macs, look_up(address, *ports).macs)


class CrowdTest(base.TestCase):
    """Many ports that can send from one another's addresses."""

    def cost(self, count, shape):
        ports = [port(n, **shape(n)) for n in range(1, count + 1)]
        network = Network(id=ports[0].id, project_id="alice", ports=ports)
        size = sum(len(x.model_dump_json()) for x in identity.callers(network))
        return work.calls(lambda: identity.callers(network)), size

    def test_work_and_size_are_linear(self):
        for shape in (
            lambda n: {"filtered": False},
            lambda n: {"pairs": ["0.0.0.0/0", "::/0"]},
            lambda n: {"pairs": ["0.0.0.0/0"] * (n % 2)},
            lambda n: {"pairs": [f"10.0.0.0/{n % 25}"]},
        ):
            few, many = self.cost(60, shape), self.cost(240, shape)
            self.assertLess(many[0], 4.5 * few[0])
            self.assertLess(many[1], 4.5 * few[1])

    def test_ports_with_the_same_pair_may_use_each_others_addresses(self):
        ports = [port(n, pairs=["0.0.0.0/0"]) for n in range(1, 41)]
        caller = look_up("10.0.0.1", *ports)
        self.assertEqual(("alice", None, None), asserted(caller))
        self.assertEqual([each.mac_address for each in ports], caller.macs)
        by_prefix = {caller.prefix: caller}
        self.assertEqual(caller, identity.longest_match(by_prefix, "10.0.0.1"))

    def test_a_holder_keeps_its_mac_and_gains_no_identity(self):
        crowd = [port(n, pairs=["0.0.0.0/0"]) for n in range(2, 41)]
        for project, named in ("alice", "alice"), ("bob", None):
            one = port(1, project)
            caller = look_up("10.0.0.1", one, *crowd)
            self.assertEqual((named, None, None), asserted(caller))
            self.assertEqual([one.mac_address], caller.macs)
