"""Asking a fleet for its full reports a few at a time."""

import functools
from unittest import mock

from channelsvc.conductor import endpoint, ration
from channelsvc.model.report import Receipt, Report
from channelsvc.rpc import wire
from channelsvc.tests.unit.conductor import base


class RationTest(base.DatabaseTestCase):
    def test_every_host_is_asked_in_its_turn(self):
        now = 0
        timed = functools.partial(ration.Ration, clock=lambda: now)
        with mock.patch.object(endpoint, "Ration", timed):
            conductor = endpoint.Endpoint(self.database, None, None)

        def asked(host, sequence, full=False):
            report = Report(host=host, version="1", interval=10, full=full)
            answer = conductor.report(None, wire.dump(report), sequence)
            return Receipt.model_validate_json(answer).send_full

        most = endpoint.FULL_REPORTS_PER_SECOND
        hosts = [f"node{number}" for number in range(most + 2)]
        self.assertEqual(hosts[:most], [x for x in hosts if asked(x, 1)])
        for host in hosts[:most]:
            self.assertFalse(asked(host, 2, full=True))
        now = 1
        self.assertEqual(hosts[most:], [x for x in hosts if asked(x, 3)])
