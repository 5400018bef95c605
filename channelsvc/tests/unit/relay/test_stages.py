"""Accepting, identifying and connecting can each be replaced alone."""

import types

from channelsvc.relay.worker import identifier
from channelsvc.relay.worker.admission.policy import Identity
from channelsvc.relay.worker.tcp import connection
from channelsvc.relay.worker.upstream.connector import BackendConnector
from channelsvc.relay.worker.upstream.pool import Member
from channelsvc.tests.unit.relay import rig


class StagesTest(rig.RigTestCase):
    def open(self, source, identify, connect):
        """Make a connection of a socket that no listener accepted."""
        server = self.rig.server()
        caller = self.rig.dial(server.getsockname()[1], source)
        sock, address = server.accept()
        sock.setblocking(False)
        (listener,) = self.rig.shard._listeners.values()
        connection.Connection(
            listener, identify, address, "127.0.0.1", None, sock, connect
        ).identify()
        return caller

    def test_another_identifier_names_the_caller(self):
        self.rig.configure(proxy_protocol=True)
        by_ticket = types.SimpleNamespace(
            identify=lambda session: session.admit(Identity("ticket"), None)
        )
        self.open(rig.STRANGER, by_ticket, connection.connect_to_service)
        header = self.rig.receive(self.rig.accept(self.server))
        self.assertEqual("ticket", rig.parse_header(header)[1][0xE3])
        self.assertEqual([], self.rig.refresh_requests)

    def test_another_connector_keeps_counting_and_revocation(self):
        elsewhere = self.rig.server()
        member = Member(rig.backend(elsewhere))
        caller = self.open(
            rig.ALICE,
            identifier,
            lambda client: BackendConnector(client, [member], 0, "binding"),
        )
        target = self.rig.accept(elsewhere)
        self.assert_passes(caller, target)
        self.assertEqual(4, self.rig.usage.bytes_from_guests)
        self.rig.configure(port_ids=())
        self.assert_reset(target)
