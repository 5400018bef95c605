"""What each change locks."""

from channelsvc.api.context import transactions
from channelsvc.api.operations import extents
from channelsvc.db import unit_of_work
from channelsvc.model.intent.opt_out import SEPARATOR
from channelsvc.tests import api

ALL = "everything"


class ExtentTest(api.ApiTestCase):
    HEADERS = api.LATEST

    def setUp(self):
        super().setUp()
        self.set_quota("alice", backend_cidrs=["192.0.2.0/24"])
        self.public = self.channel(8001)
        self.own = self.channel(8002, user="alice-manager")
        self.taken = []

        def lock_projects(_, project_ids):
            self.taken.append(" ".join(sorted(project_ids)))
            return True

        self.patch(unit_of_work, "lock_projects", lock_projects)
        self.patch(
            unit_of_work, "lock_intent", lambda _: self.taken.append(ALL)
        )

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
        body = self.binding_body(self.public, self.red)["binding"]
        bind = {"method": "POST", "path": "/v1/bindings", "body": body}
        self.locks(
            ALL, self.call, "POST", "/batches", {"batch": {"requests": [bind]}}
        )

    def test_a_bind_that_comes_before_the_lock_widens_an_edit(self):
        commit = transactions.commit

        def overtaken(*arguments):
            self.patch(transactions, "commit", commit)
            self.bind(self.own, self.red, "admin")
            return commit(*arguments)

        self.patch(transactions, "commit", overtaken)
        edited = self.locks(
            f"alice bob, alice, {ALL}", self.edit, self.own, ports=[8004]
        )
        self.assertEqual(2, edited["revision"])
        self.assertEqual([8004], self.plan(self.red)[self.own].ports)

    def test_a_network_that_a_change_did_not_name_widens_it(self):
        self.bind(self.own, self.red, "admin")
        self.patch(extents, "of_channel", extents.of_use)
        for fields in {"ports": [8004]}, {"idle_timeout": 5}:
            self.locks(f"alice, {ALL}", self.edit, self.own, **fields)
