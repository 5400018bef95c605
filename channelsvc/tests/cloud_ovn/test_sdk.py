"""``conn.channel``, found through Keystone's catalog."""

from openstack import connection

from channelclient import sdk
from channelsvc.tests.cloud import base


class SdkTest(base.CloudTestCase):
    def test_its_methods_and_plain_requests_find_the_service(self):
        made = self.web_channel()
        conn = connection.Connection(session=self.alice.session)
        sdk.register(conn)
        self.assertEqual(
            made["id"], conn.channel.find_channel(made["name"]).id
        )
        (listed,) = conn.channel.get("/channels").json()["channels"]
        self.assertEqual(made["id"], listed["id"])
