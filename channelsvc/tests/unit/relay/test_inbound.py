"""Inbound connections: the plan's say, limits, records and handover."""

import dataclasses
import json
import os

from channelsvc.host.ticket import Result
from channelsvc.relay.api import messages
from channelsvc.relay.api.connections import GetConnections
from channelsvc.relay.worker.inbound.site_sockets import SiteSockets
from channelsvc.tests.unit.relay import rig, tunnel_rig
from channelsvc.tests.unit.relay.tunnel_rig import GUEST, SITE, TARGET


def changed(**changes):
    return {"targets": (dataclasses.replace(TARGET, **changes),)}


class InboundTest(tunnel_rig.TunnelTestCase):
    @property
    def usage(self):
        return self.rig.shard.counters().bindings["inbound"]

    @property
    def dialled(self):
        return self.rig.shard.counters().dialled["inbound"]

    def test_a_good_ticket_opens_only_what_the_plan_has(self):
        other = self.rig.server(address=(GUEST, 0))
        for changes in (
            {"scope_id": "binding", "network_id": "network"},
            {"network_id": "network"},
            {"scope_id": "in"},
            {"port_id": "another"},
            {"address": "127.0.0.1"},
            {"port": other.getsockname()[1]},
            {"instance_id": "another"},
        ):
            sock = self.rig.tunnel(**changes)
            self.rig.wait(self.rig.context.settings.hold_timeout + 0.1)
            self.assert_refused(Result.UNKNOWN_TARGET, sock)
        self.assertEqual({"target_unknown": 4}, self.usage.refused)
        self.assert_quiet(other)
        self.assert_quiet(self.rig.guest)
        self.reach(instance_id="vm")
        self.rig.plan(port_ids=("another",))
        self.assert_refused(Result.UNKNOWN_TARGET, self.rig.tunnel())

    def test_the_list_of_connections_has_the_guest_and_who_dialled(self):
        caller, guest = self.reach()
        self.assert_passes(caller, guest)
        self.rig.upgrade()
        found = self.rig.shard.connections(GetConnections("in", limit=9))
        [row] = found.listed
        self.assertEqual(
            ("inbound", "far", "project", "port", "vm", "user"),
            (
                *(row.binding_id, row.network_id, row.project_id),
                *(row.port_id, row.instance_id, row.user_id),
            ),
        )
        self.assertEqual(
            (caller.getsockname(), (GUEST, self.rig.guest_port), 0, 4),
            (
                (row.source, row.source_port),
                (row.destination, row.destination_port),
                row.bytes_from_guest,
                row.bytes_to_guest,
            ),
        )
        self.assertEqual((None, ()), (row.server, found.counts))

    def test_a_new_guest_waits_for_one_refresh_even_through_an_upgrade(self):
        self.rig.plan(targets=())
        new, absent = self.rig.tunnel(), self.rig.tunnel(port_id="absent")
        self.rig.upgrade()
        self.assert_quiet(new)
        self.rig.plan(targets=(TARGET,))
        self.assertEqual(Result.OK, self.rig.result(new))
        self.assert_quiet(absent)
        self.rig.shard.refresh_done(self.rig.refresh_requests[-1])
        self.assert_refused(Result.UNKNOWN_TARGET, absent)

    def test_what_is_withdrawn_is_cut_at_once(self):
        for reason, changes in (
            ("target_unknown", changed(port_id="next-holder")),
            ("target_unknown", changed(address="127.0.0.21")),
            ("target_unknown", {"channel": {"ports": (1,)}}),
            ("identity_changed", changed(instance_id="another")),
            ("identity_changed", changed(project_id="another")),
            ("port_not_allowed", {"port_ids": ()}),
            ("source_not_allowed", {"source_cidrs": ("10.0.0.0/8",)}),
        ):
            self.build()
            ends = self.reach()
            self.rig.plan(**changes)
            self.assertEqual({reason: 1}, self.usage.ended)
            for end in ends:
                self.assert_reset(end)

    def test_an_unbind_ends_open_and_opening_connections(self):
        ends = self.reach()
        self.rig.silence_guest()
        opening = self.rig.tunnel()
        self.rig.shard.apply(
            messages.RelayUpdate(
                removed_bindings=("inbound",), removed_listeners=("inbound",)
            )
        )
        for end in ends:
            self.assert_reset(end)
        for sock in (opening, self.rig.tunnel()):
            self.assert_refused(Result.UNKNOWN_TARGET, sock)
        descriptors = self.rig.context.descriptors
        self.assertEqual(descriptors.capacity, descriptors.free)

    def test_other_changes_end_nothing(self):
        self.rig.plan(**changed(instance_id=None))
        ends = self.reach()
        neighbour = messages.Target("neighbour", "127.0.0.21")
        self.rig.plan(targets=(neighbour, TARGET), port_ids=("port",))
        self.assert_passes(*ends)

    def test_limits_are_the_guests(self):
        self.rig.plan({"limits": messages.Limits(connections_per_guest=1)})
        caller, _ = self.reach()
        self.assert_refused(Result.OVER_LIMIT, self.rig.tunnel())
        rig.reset(caller)
        self.reach()
        self.assertEqual(
            ({"guest_limit": 1}, {"caller_reset": 1}),
            (self.usage.refused, self.usage.ended),
        )

    def test_a_record_names_the_user_and_the_guest(self):
        path = self.write_file("")
        log = os.open(path, os.O_WRONLY)
        self.addCleanup(os.close, log)
        self.build(access_log=log)
        caller, guest = self.reach()
        self.assertEqual(SITE, guest.getpeername()[0])
        self.assert_passes(caller, guest, b"GET")
        self.rig.upgrade()
        self.assert_passes(guest, caller, b"metrics")
        caller.close()
        guest.close()
        self.rig.until(lambda: self.usage.ended)
        self.rig.context.access_log.flush(30)
        with open(path) as file:
            record = json.load(file)
        expected = {
            "direction": "inbound",
            "user_id": "user",
            "caller_project_id": "callers-project",
            "caller_address": "192.0.2.1",
            "project_id": "project",
            "port_id": "port",
            "instance_id": "vm",
            "destination": GUEST,
            "destination_port": self.rig.guest_port,
            "reason": "finished",
            "bytes_from_guest": 7,
            "bytes_to_guest": 3,
        }
        self.assertEqual(expected, {key: record[key] for key in expected})

    def test_the_last_outcome_of_each_target_is_reported(self):
        def counts():
            seen = self.dialled
            return seen.answering, seen.failing, seen.silent

        self.reach()
        self.assertEqual((1, 0, 0), counts())
        self.rig.silence_guest()
        sock = self.rig.tunnel()
        self.rig.wait(self.rig.context.settings.connect_timeout + 1)
        self.assert_refused(Result.TIMED_OUT, sock)
        self.assertEqual((0, 1, 1), counts())
        self.rig.guest.close()
        self.assert_refused(Result.REFUSED, self.rig.tunnel())
        self.assertEqual((0, 1, 0), counts())
        self.rig.wait(messages.FAILURE_SECONDS)
        self.assertEqual((0, 0, 0), counts())

    def test_an_upgrade_dials_again_what_had_not_answered(self):
        self.rig.silence_guest()
        caller = self.rig.tunnel()
        self.rig.accept(self.rig.guest)
        self.rig.upgrade()
        self.assertEqual(Result.OK, self.rig.result(caller))
        self.assert_passes(caller, self.rig.accept(self.rig.guest))

    def test_a_worker_may_have_died_while_making_a_socket(self):
        listener, spare, _ = self.rig.dialer
        listener.listen()
        spare.connect_ex(listener.getsockname())
        listener.accept()[0].close()
        self.reach()

    def test_a_socket_that_takes_a_moment_is_waited_for(self):
        take = SiteSockets.take
        self.patch(SiteSockets, "take", lambda *_: None)
        caller = self.rig.tunnel()
        self.assert_quiet(caller)
        self.patch(SiteSockets, "take", take)
        self.rig.wait(0.01)
        self.assertEqual(Result.OK, self.rig.result(caller))
