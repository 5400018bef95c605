"""Neutron shows its changes in the ways that a large cloud's polls rely on.

The deployed conductors read this small cloud whole at every poll, so most of
these tests ask Neutron themselves, with the service's account. The OVN cloud
keeps Neutron's ``filter_validation``, and the OVS cloud turns it off.
"""

import time

from channelsvc import conf as options
from channelsvc.conductor.sync.change_feed import ChangeFeed
from channelsvc.conductor.sync.port_tracker import PortTracker
from channelsvc.inventory.neutron import NeutronInventory
from channelsvc.inventory.neutron_api import NeutronApi, Refused
from channelsvc.inventory.source import Copies
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab.openstack import infrastructure
from channelsvc.tests.cloud.lab.workloads import guests, tenants

LONG_AGO = "2000-01-01T00:00:00Z"


def backdate(table, key):
    """Put an object's last change far outside ``changed_since_margin``."""
    infrastructure.DATABASE.execute(
        "update neutron.standardattributes set updated_at = '2000-01-01' "
        f"where id = (select standard_attr_id from neutron.{table} "
        f"where id = '{key}')"
    )


class FollowingTest(base.CloudTestCase):
    def setUp(self):
        super().setUp()
        conf = options.new()
        conf(["--config-file=/etc/channelsvc/channelsvc.conf"])
        self.neutron = NeutronApi(conf)
        self.source = NeutronInventory(self.neutron, None, [])
        self.margin = conf.inventory.changed_since_margin
        self.network = tenants.Network(self.alice, dhcp=False)

    def revisions(self):
        key = self.network.id
        return self.source.read([key], Copies({}, {})).revisions[key]

    def updated_at(self, port_id):
        [port] = self.neutron.find("ports", ["updated_at"], id=port_id)
        return port["updated_at"]

    def assert_noticed(self, change):
        """Require that a poll finds a change, in each way that is open."""
        tracker = PortTracker(self.source)
        feed = ChangeFeed(self.source, self.margin)
        feed.advance(time.time(), None)
        tracker.record(self.network.id, self.revisions())
        change()
        self.assertEqual([self.network.id], tracker.compare([self.network.id]))
        changes = feed.ask(time.time(), networks=True)
        if self.on_ovn:
            self.assertIsNone(changes)
        else:
            self.assertIn(self.network.id, tracker.due(changes).read)

    def test_whatever_decides_a_ports_identity_revises_and_dates_it(self):
        port_id = self.network.create_port()

        def update(**fields):
            return lambda: self.admin.network.update("port", port_id, **fields)

        # Port security cannot be turned off while the port has a group.
        update(security_groups=[])()
        for change in (
            update(mac_address="fa:16:3e:12:34:56"),
            update(
                fixed_ips=[
                    {"ip_address": "10.0.0.77"},
                    {"ip_address": "10.0.0.78"},
                ]
            ),
            update(allowed_address_pairs=[{"ip_address": "10.0.0.0/24"}]),
            update(allowed_address_pairs=[]),
            update(port_security_enabled=False),
            update(device_id="forged"),
            lambda: guests.bind_port(port_id),
        ):
            backdate("ports", port_id)
            self.assert_noticed(change)
            self.assertGreater(self.updated_at(port_id), LONG_AGO)

        later = "2999-01-01T00:00:00Z"
        if self.on_ovn:
            for filters in (
                {"changed_since": later},
                {"updated_at": later},
                {"sort_key": "updated_at", "sort_dir": "desc"},
                {"sort_key": "revision_number", "sort_dir": "desc"},
            ):
                self.assertRaises(
                    Refused, self.source.port_revisions, **filters
                )
        else:
            self.assertEqual(
                {}, self.source.port_revisions(changed_since=later)
            )

        self.check_the_count_of_addresses_shows_a_deletion(port_id)

    def check_the_count_of_addresses_shows_a_deletion(self, port_id):
        before = sum(each.addresses for each in self.revisions())
        self.assertEqual(before, self.source.address_counts()[self.network.id])
        self.assert_noticed(
            lambda: self.admin.network.delete(f"/ports/{port_id}")
        )
        after = self.source.address_counts()[self.network.id]
        self.assertEqual(before - 2, after)

    def test_subnets_tags_and_rbac_entries_revise_their_network(self):
        neutron, key = self.admin.network, self.network.id
        self.network.share_with(self.bob)
        [entry] = neutron.get(f"/rbac-policies?object_id={key}")
        policy = f"/rbac-policies/{entry['id']}"
        subnet_id = self.network.subnets[0]["id"]

        def version():
            found = self.neutron.network(key)
            return found["revision_number"], found["updated_at"]

        def share_with(target):
            body = {"rbac_policy": {"target_tenant": target}}
            return lambda: neutron.call("PUT", policy, body)

        for change in (
            share_with("*"),
            share_with(self.bob.project_id),
            lambda: neutron.delete(policy),
            lambda: neutron.update("subnet", subnet_id, gateway_ip=None),
            lambda: self.network.add_subnet("10.0.1.0/24", enable_dhcp=False),
            lambda: neutron.delete(f"/subnets/{subnet_id}"),
            lambda: neutron.call(
                "PUT", f"/networks/{key}/tags", {"tags": ["a"]}
            ),
        ):
            backdate("networks", key)
            before = version()
            change()
            for old, new in zip(before, version(), strict=True):
                self.assertGreater(new, old)
