"""The Python client against the real API."""

import functools
import logging

import fixtures

from channelclient import bindings, collection, errors, transport
from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.conductor.base import new_id


class ClientTest(base.ApiTestCase):
    def test_lists_page_by_themselves(self):
        self.patch(collection, "MAX_PAGE", 2)
        for number, name in enumerate("abcde"):
            self.offer(name, ports=[number + 1])
        names = self.admin.channels.list(limit=4, sort="name:desc")
        del self.requests[:]
        self.assertEqual([*"edcb"], [each.name for each in names])
        self.assertEqual(2, len(self.requests))

        first = self.admin.channels.page(limit=3, sort="name")
        last = self.admin.channels.page(marker=first.next_marker, sort="name")
        self.assertEqual([*"de"], [each.name for each in last.items])
        self.assertIsNone(last.next_marker)

    def test_each_object_may_be_deleted_as_it_is_listed(self):
        self.patch(collection, "MAX_PAGE", 2)
        for number, name in enumerate("abcde"):
            self.offer(name, ports=[number + 1])
        for each in self.admin.channels.list(limit=9):
            self.admin.channels.delete(each.id)
        self.assertEqual([], [*self.admin.channels.list()])

    def test_find(self):
        web = self.offer("a/b?c=d&e, é%41")
        like_an_id = self.offer(new_id())
        find = self.alice.channels.find
        self.assertEqual(web.id, find(web.name).id)
        self.assertEqual(web.id, find(web.id.upper()).id)
        self.assertEqual(like_an_id.id, find(like_an_id.name).id)
        for missing in ("", "a", new_id()):
            self.assertRaises(errors.NotFound, find, missing)
        twin = self.offer(web.name)
        error = self.assertRaises(errors.AmbiguousName, find, web.name)
        self.assertEqual({web.id, twin.id}, set(error.ids))

    def test_typed_errors(self):
        web = self.offer()
        self.open_on(self.blue, web)
        update = functools.partial(self.admin.channels.update, web.id)
        error = self.assertRaises(
            errors.BadRequest, update, ports=[0], name=""
        )
        self.assertEqual((400, "channel.invalid"), (error.status, error.code))
        self.assertEqual({"ports[0]", "name"}, dict(error.faults).keys())
        self.assertEqual(
            f"{error.detail} (HTTP 400, {error.request_id})", str(error)
        )
        self.assertTrue(error.request_id.startswith("req-"))
        for kind, call in {
            errors.Unauthorized: self.connect("wrong").channels.get,
            errors.Forbidden: self.alice.channels.delete,
            errors.NotFound: self.admin.rules.get,
            errors.Conflict: self.admin.channels.delete,
        }.items():
            self.assertRaises(kind, call, web.id)

    def test_a_microversion_that_is_too_new(self):
        client = self.connect("alice", api_version="1.999")
        error = self.assertRaises(errors.ApiError, client.channels.page)
        self.assertEqual(406, error.status)

    def test_a_newer_client_falls_back_to_the_apis_microversion(self):
        web = self.offer()
        self.patch(transport, "API_VERSION", "1.999")
        self.assertEqual(web.id, self.connect("admin").channels.get(web.id).id)

    def test_etags(self):
        web = self.offer()
        update = functools.partial(
            self.admin.channels.update, web.id, if_match=web.etag
        )
        self.assertNotEqual(web.etag, update(name="new").etag)
        self.assertRaises(errors.PreconditionFailed, update, name="newer")

    def test_an_edit_loses_no_concurrent_change(self):
        web, rival = self.offer(), [[1, 2], [1]]

        def change(current):
            if rival:
                self.admin.channels.update(web.id, ports=rival.pop())
            return {"ports": [*current.ports, 9]}

        edited = self.admin.channels.edit(web.id, change)
        self.assertEqual([1, 2, 9], edited.ports)
        rival += [[port] for port in range(20, 30)]
        self.assertRaises(
            errors.PreconditionFailed, self.admin.channels.edit, web.id, change
        )

    def test_nor_does_an_edit_of_a_set(self):
        mine, theirs = self.offer(), self.offer(ports=[1])

        def change(current):
            if not current.channels:
                self.open_on(self.blue, theirs)
            return [*current.channels, mine.id]

        edited = self.alice.networks.edit_channels(self.blue.id, change)
        self.assertEqual({mine.id, theirs.id}, set(edited.channels))

    def test_debug_logs_hold_no_signing_secret(self):
        log = self.useFixture(
            fixtures.FakeLogger("keystoneauth", level=logging.DEBUG)
        )
        self.admin.channels.get(self.offer(signing_secret="hunter2").id)
        self.assertIn("/v1/channels", log.output)
        self.assertNotIn("hunter2", log.output)


class WaitTest(base.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.report(anchors=["namespace:blue"])
        self.binding = self.open_on(self.blue, self.offer())
        self.elapsed, self.outcomes = 0, []
        self.bindings = bindings.Bindings(
            self.alice._api, lambda: self.elapsed, self.sleep
        )

    def sleep(self, seconds):
        self.elapsed += seconds
        if self.outcomes:
            outcome = self.serving(self.binding, **self.outcomes.pop(0))
            self.report(bindings=[outcome])

    def test_until_active(self):
        self.outcomes = [{"state": "waiting"}, {}]
        self.assertEqual("ACTIVE", self.bindings.wait(self.binding.id).status)

    def test_a_fault_ends_the_wait(self):
        self.outcomes = [{"state": "failed", "detail": "the port is taken"}]
        for wait in (
            lambda: self.bindings.wait(self.binding.id),
            self.bindings.wait_all,
        ):
            error = self.assertRaises(errors.WaitFailed, wait)
            self.assertEqual(
                f"Binding {self.binding.id} is ERROR: the port is taken",
                str(error),
            )

    def test_time_runs_out(self):
        error = self.assertRaises(
            errors.WaitTimeout, self.bindings.wait, self.binding.id, 1
        )
        self.assertEqual(("BUILD", 1), (error.status, self.elapsed))
        self.assertIn("not applied yet", str(error))
