"""The Horizon that these tests drive is the one that the manual says."""

from channelsvc.tests.cloud.lab import packages
from channelsvc.tests.cloud.lab.channels import dashboard
from channelsvc.tests.dashboard import base


class SetupTest(base.DashboardTestCase):
    def test_the_horizon_of_2026_1_has_only_the_client_and_the_panels(self):
        found = packages.versions(dashboard.service())
        ours = {name for name in found if name.startswith("channel")}
        if self.on_ovn:
            self.assertRegex(found["horizon"], r"^27\.")
        else:
            self.assertRegex(found["horizon"], r"^25\.7\.")
            self.assertEqual({"channelclient", "channeldashboard"}, ours)
            self.assertNotIn("oslo-messaging", found)
