"""A server's bindings go with the server, and with nothing less."""

import json
import pathlib

from channelsvc import audit
from channelsvc.conductor.deleted_servers import DeletedServers
from channelsvc.conductor.service import Conductor
from channelsvc.db.intent import quotas
from channelsvc.db.observed import networks
from channelsvc.inventory import nova, static
from channelsvc.rpc import transport
from channelsvc.sandbox import waiting
from channelsvc.tests.unit.conductor import base, cloud_base
from channelsvc.tests.unit.conductor.base import new_id


class Case(base.DatabaseTestCase):
    def bind_server(self, server_id):
        with self.database.writing() as connection:
            networks.add_server(connection, server_id, "alice")
        return self.bind(None, server_id=server_id)

    def quota_used(self):
        """Return how many bindings alice has after a step."""
        trail = audit.Audit(self.conf)
        DeletedServers(self.source, self.database, self.hints, trail, 1).step()
        with self.database.reading() as connection:
            return quotas.usage(connection, ["alice"])["bindings"]["alice"]


class CloudTest(cloud_base.CloudTestCase, Case):
    def setUp(self):
        super().setUp()
        self.blue = self.read(self.cloud.add_network()).id
        self.server = new_id()
        self.cloud.servers[self.server] = "alice"
        self.cloud.allocations[self.server] = "alice"
        self.bind_server(self.server)
        self.bind(self.blue, server_id=self.server)
        self.bind(self.blue)
        self.assertEqual(3, self.quota_used())
        self.clock.now += nova.KEEP_MISSING

    def delete_server(self):
        self.cloud.deleted_servers[self.server] = "alice"
        self.hide_server()

    def hide_server(self):
        """As for a shelved server whose cell is down, or an archived one."""
        self.cloud.servers.clear()
        self.cloud.allocations.clear()

    def test_a_deleted_servers_bindings_are_closed_and_free_their_quota(self):
        self.delete_server()
        self.assertEqual(1, self.quota_used())
        self.assertEqual(
            {self.blue, self.server},
            {each.network_id for each in self.hints.changes},
        )

    def test_a_running_conductor_notices(self):
        self.delete_server()
        self.conf.set_override("poll_interval", 1, "inventory")
        bus = transport.connect(self.conf, "kombu+memory:///")
        service = Conductor(self.conf, bus)
        service.start()
        self.addCleanup(service.stop)
        waiting.until(lambda: not self.bindings_of(self.server), "the unbind")
        self.assertEqual(1, len(self.bindings_of(self.blue)))

    def test_a_server_that_one_service_still_knows_is_kept(self):
        self.cloud.servers.clear()
        self.assertEqual(3, self.quota_used())
        self.clock.now += nova.KEEP_MISSING
        self.delete_server()
        self.cloud.add_port(self.blue, device_id=self.server)
        self.assertEqual(3, self.quota_used())

    def assert_kept_for(self, hours):
        for _ in range(hours):
            self.assertEqual(3, self.quota_used())
            self.clock.now += 3600

    def test_a_server_that_is_merely_not_listed_is_kept_for_a_day(self):
        self.hide_server()
        self.assert_kept_for(2)
        self.cloud.servers[self.server] = "alice"
        self.assert_kept_for(1)
        self.hide_server()
        self.assert_kept_for(24)
        self.assertEqual(1, self.quota_used())

    def test_time_in_which_nobody_asked_is_no_absence(self):
        self.hide_server()
        self.assert_kept_for(1)
        self.clock.now += 48 * 3600
        self.assert_kept_for(1)

    def test_an_error_deletes_nothing(self):
        self.delete_server()
        for prefix in "GET /servers", "GET /placement":
            self.cloud.fail(prefix, (403, {}))
            self.restart()
            self.assertEqual(3, self.quota_used())


class StaticTest(Case):
    def test_only_a_server_that_has_left_the_file_is_deleted(self):
        blue, server = new_id(), new_id()

        def text(*ports):
            fields = {
                "id": blue,
                "project_id": "alice",
                "name": "blue",
                "namespace": "blue",
            }
            return json.dumps({"networks": [fields | {"ports": ports}]})

        guest = {"id": new_id(), "fixed_ips": ["10.0.0.9"]}
        path = self.write_file(text(guest | {"instance_id": server}))
        self.use(static.StaticInventory(path, self.clock))
        self.sync.copy([blue])
        self.bind_server(server)
        portless = self.bind_server(new_id())
        self.clock.now += static.SETTLE
        self.assertEqual(2, self.quota_used())

        pathlib.Path(path).write_text(text())
        waiting.until(
            lambda: not self.sync.copy([blue]).networks[0].ports, "the edit"
        )
        self.assertEqual(2, self.quota_used())
        self.clock.now += static.SETTLE
        self.assertEqual(1, self.quota_used())
        self.assertEqual([portless], self.bindings_of(portless.server_id))
