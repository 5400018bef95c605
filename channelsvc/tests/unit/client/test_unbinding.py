"""What the client makes of unbinding, where rules bind servers."""

from unittest import mock

from channelclient.bindings import Bindings
from channelclient.resources import Binding
from channelsvc.tests import base


def binding(**fields):
    usual = {"channel_id": "c", "mandatory": False, "mode": "link_local"}
    return Binding.model_construct(**usual | fields)


class UnbindingTest(base.TestCase):
    def test_no_binding_of_a_rule_for_servers_is_removable(self):
        self.assertFalse(binding(rule_id="r", server_id="s").removable)
        self.assertFalse(binding(mandatory=True).removable)
        self.assertFalse(binding(read_only=True).removable)
        self.assertTrue(binding(rule_id="r").removable)
        self.assertTrue(binding(server_id="s").removable)
        self.assertTrue(binding(mandatory=True, mode="port").removable)

    def test_another_servers_binding_is_no_successor(self):
        for place in {"network_id": "n"}, {}:
            left = [binding(server_id="other", **place)]
            client = Bindings(mock.Mock())
            client.get = mock.Mock(
                return_value=binding(mandatory=True, server_id="s", **place)
            )
            client.delete = mock.Mock()
            client.page = mock.Mock(
                return_value=mock.Mock(items=left, next_marker=None)
            )
            client.list = mock.Mock(return_value=left)
            self.assertIsNone(client.unbind("id"))
            left.append(binding(server_id="s", **place))
            self.assertIs(left[1], client.unbind("id"))
