"""What each change locks."""

from channelsvc.api.context import transactions
from channelsvc.api.operations import extents
from channelsvc.db import locks
from channelsvc.model.intent.opt_out import SEPARATOR
from channelsvc.model.observed.network import Port
from channelsvc.tests import api

ALL = "everything"


def guest(project, server):
    return Port(
        id=api.new_id(),
        project_id=project,
        instance_id=server,
        fixed_ips=["10.0.0.10"],
        mac_address="fa:16:3e:00:00:01",
    )


class ExtentTest(api.ApiTestCase):
    HEADERS = api.LATEST

    def setUp(self):
        super().setUp()
        self.set_quota("alice", backend_cidrs=["192.0.2.0/24"])
        self.public = self.channel(8001)
        self.own = self.channel(8002, user="alice-manager")
        self.taken = []

        def lock_names(_, names):
            self.taken.append(" ".join(sorted(names)))

        self.patch(locks, "lock_names", lock_names)
        self.patch(locks, "lock_intent", lambda _: self.taken.append(ALL))

    def batch(self, user, *binds):
        requests = [
            {
                "method": "POST",
                "path": "/v1/bindings",
                "body": self.binding_body(*each)["binding"],
            }
            for each in binds
        ]
        self.call("POST", "/batches", {"batch": {"requests": requests}}, user)

    def locks(self, expected, change, *arguments, **more):
        self.taken.clear()
        result = change(*arguments, **more)
        self.assertEqual(expected, ", ".join(self.taken))
        return result

    def test_a_networks_changes_lock_its_project(self):
        made = self.locks("bob", self.bind, self.public, self.red, "bob")
        path = f"/bindings/{made['id']}"
        opt_out = {"network_id": self.red, "channel_id": self.public}
        for request in (
            ("PATCH", path, {"binding": {"port_ids": [api.new_id()]}}),
            ("POST", f"{path}/reject", {}),
            ("DELETE", path),
            ("POST", "/opt_outs", {"opt_out": opt_out}),
            ("DELETE", f"/opt_outs/{self.red}{SEPARATOR}{self.public}"),
            ("PUT", f"/networks/{self.red}/channels", {"channels": []}),
        ):
            self.locks("bob", self.call, *request)

    def test_a_delegated_channel_locks_its_owner_and_its_users(self):
        path = f"/channels/{self.own}"
        self.locks("alice", self.channel, 8003, user="alice-manager")
        self.locks("alice", self.call, "PUT", f"{path}/projects/bob")
        self.locks("alice bob", self.bind, self.own, self.red, "bob")
        self.locks("alice bob", self.edit, self.own, ports=[8004])
        self.locks("alice bob", self.call, "DELETE", f"{path}/projects/bob")
        self.locks("alice bob", self.call, "DELETE", f"{path}?cascade=true")

    def test_a_set_locks_the_owner_of_each_of_its_channels(self):
        body = {"channels": [self.public, self.own]}
        path = f"/networks/{self.red}/channels"
        self.locks("alice bob", self.call, "PUT", path, body)

    def test_what_may_reach_any_project_locks_everything(self):
        self.locks(ALL, self.channel, 8003)
        self.locks(ALL, self.edit, self.public, ports=[8004])
        self.locks(ALL, self.set_quota, "bob", bindings=1)
        self.locks(ALL, self.rule, self.own, project_ids=["alice"])
        self.locks(ALL, self.edit, self.own, name="ruled")
        self.locks(ALL, self.batch, "admin", (self.public, self.red))

    def test_a_tenants_batch_locks_what_it_turns_out_to_touch(self):
        self.locks("alice", self.batch, "alice", (self.public, self.blue))
        self.call("PUT", f"/channels/{self.own}/projects/bob")
        binds = (self.public, self.red), (self.own, self.red)
        self.locks("bob, alice bob", self.batch, "bob", *binds)
        self.assertEqual(2, len(self.bindings(network_id=self.red)))

    def test_a_servers_binding_locks_its_channel_too(self):
        server = api.new_id()
        self.network("bob", id=self.red, ports=[guest("bob", server)])
        rpc = {"bus": "trove", "exchange": "trove", "topic": "a.{instance_id}"}
        channel = self.channel(protocol="rpc", backends=[], ports=[], rpc=rpc)
        first = " ".join(sorted([channel, server, "bob"]))
        made = self.locks(
            first, self.bind, channel, None, "admin", server_id=server
        )
        later = " ".join(sorted([channel, "bob"]))
        self.locks(later, self.call, "DELETE", f"/bindings/{made['id']}")

    def test_a_copy_locks_the_projects_whose_networks_change(self):
        self.locks("", self.api.publish)
        self.locks("bob", self.network, "bob", id=self.red, name="renamed")
        self.locks("bob carol", self.network, "carol", id=self.red)
        del self.api.inventory[self.red]
        self.locks("carol", self.api.sync.copy, [self.red])
        added = " ".join(sorted([self.red, "bob"]))
        self.locks(added, self.network, "bob", id=self.red)

    def test_a_copy_that_moves_a_port_backend_locks_everything(self):
        port = guest("alice", api.new_id())
        self.network("bob", id=self.red, ports=[port])
        self.set_quota("alice", port_backends=True)
        backends = [{"port_id": port.id}]
        self.locks("alice bob", self.edit, self.own, backends=backends)
        self.locks(f"bob, {ALL}", self.network, "bob", id=self.red)

    def test_the_metrics_count_each_kind(self):
        def count(extent):
            name, labels = "channelsvc_api_locks_total", {"extent": extent}
            return self.api.registry.get_sample_value(name, labels)

        whole, projects = count("whole"), count("projects")
        self.bind(self.public, self.blue)
        self.assertEqual(whole, count("whole"))
        self.assertEqual(projects + 1, count("projects"))

    def test_a_bind_that_comes_before_the_lock_widens_an_edit(self):
        commit = transactions.commit

        def overtaken(*arguments):
            self.patch(transactions, "commit", commit)
            self.bind(self.own, self.red, "admin")
            return commit(*arguments)

        self.patch(transactions, "commit", overtaken)
        edited = self.locks(
            "alice bob, alice, alice bob", self.edit, self.own, ports=[8004]
        )
        self.assertEqual(2, edited["revision"])
        self.assertEqual([8004], self.plan(self.red)[self.own].ports)

    def test_a_network_that_a_change_did_not_name_widens_it(self):
        self.bind(self.own, self.red, "admin")
        self.patch(extents, "of_channel", extents.of_use)
        for fields in {"ports": [8004]}, {"idle_timeout": 5}:
            self.locks("alice, alice bob", self.edit, self.own, **fields)

    def test_a_network_that_changes_project_meanwhile_widens_a_bind(
        self,
    ):
        commit = transactions.commit

        def overtaken(*arguments):
            self.network("carol", id=self.red)
            return commit(*arguments)

        self.patch(transactions, "commit", overtaken)
        made = self.locks(
            "bob carol, bob, bob carol",
            self.bind,
            *(self.public, self.red, "admin"),
        )
        self.assertEqual("carol", made["project_id"])
