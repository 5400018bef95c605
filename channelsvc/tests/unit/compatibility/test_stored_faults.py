"""The sentences in ``placements.fault`` that are also identifiers."""

from channelsvc.model.wire import causes
from channelsvc.tests import base


class StoredFaultsTest(base.TestCase):
    def test_they_are_worded_as_release_0_1_0_stored_them(self):
        self.assertEqual(
            [
                "port mode needs Neutron, and this inventory is a static file",
                "no gateway agent is running; ask the operator to set [agent] "
                "gateway",
                "Neutron cannot bind its port to any gateway agent's host; "
                "ask the operator for a gateway that can reach this network",
            ],
            [causes.NO_NEUTRON, causes.NO_GATEWAY, causes.NO_GATEWAY_REACHES],
        )
