"""Who the backend is told is calling, and who is turned away."""

import socket

from channelsvc.model.intent.binding import LINK_LOCAL_IPV6
from channelsvc.sandbox import backends, waiting
from channelsvc.tests import end_to_end


class IdentityTest(end_to_end.EndToEndTestCase):
    def test_each_protocol_and_family_names_the_guest(self):
        web = self.web_channel(http={"headers": {"X-Org": "t-{project_id}"}})
        lines = self.line_channel(ports=[1688, 1689])
        flows = self.channel(
            "udp",
            8125,
            self.backend(backends.udp_backend),
            proxy_protocol=True,
        )
        for network, guest in ((self.blue, self.alice), (self.red, self.bob)):
            self.assertRaises(ConnectionRefusedError, guest.connect, 8082)
            for channel in (web, lines, flows):
                self.bind(channel, network)
            caller = {
                "network_id": network.id,
                "project_id": network.project_id,
                "port_id": guest.port_id,
                "instance_id": guest.instance_id,
            }
            for host in ("169.254.169.254", LINK_LOCAL_IPV6):
                headers = self.seen_as(guest, host=host)
                self.assertEqual(f"t-{network.project_id}", headers["x-org"])
                answers = [
                    {
                        name: headers[f"x-channel-{name.replace('_', '-')}"]
                        for name in caller
                    },
                    self.say(self.connect(guest, 1688, host=host)),
                    self.say(self.connect(guest, 1689, host=host)),
                    self.say(
                        self.connect(
                            guest, 8125, host=host, kind=socket.SOCK_DGRAM
                        )
                    ),
                ]
                for answer in answers:
                    self.assertEqual(caller, {k: answer[k] for k in caller})

    def test_a_guest_cannot_set_or_hide_its_identity(self):
        web = self.web_channel(http={"headers": {"X-Org": "{project_id}"}})
        self.bind(web, self.blue)
        honest = self.seen_as(self.alice)
        forged = {
            "X-Channel-Project-Id": "bob",
            "x_channel_port_id": "forged",
            "X-Forwarded-For": "192.0.2.1",
            "X_Org": "bob",
            "Connection": "X-Org, X-Channel-Project-Id",
        }
        self.assertEqual(honest, self.seen_as(self.alice, headers=forged))

    def test_odd_text_arrives_as_typed(self):
        text = "$HOME ${PATH} %[src] %ci \\n \"a\" 'b' # c"
        web = self.web_channel(
            name=text,
            http={"headers": {"X-Odd": text.replace("{PATH}", "{{PATH}}")}},
        )
        self.bind(web, self.blue)
        self.assertEqual(text, self.seen_as(self.alice)["x-odd"])
        edit = {"channel": {"http": {"headers": {"X-Odd": "a\n  bind :1"}}}}
        self.api("PATCH", f"/channels/{web['id']}", edit, expect=400)
        self.assertEqual(text, self.seen_as(self.alice)["x-odd"])

    def test_an_unknown_guest_is_refused_until_it_is_listed(self):
        self.bind(self.web_channel(), self.blue)
        self.bind(self.web_channel(8083, require="network"), self.blue)
        stranger = self.blue.add_guest("10.0.0.99")
        waiting.until(lambda: self.get(stranger)[0] == 403, "a refusal")
        headers = self.seen_as(stranger, 8083)
        self.assertEqual(self.blue.id, headers["x-channel-network-id"])
        self.assertNotIn("x-channel-project-id", headers)

        self.publish()
        waiting.until(lambda: self.get(stranger)[0] == 200, "admission")
        self.assertEqual(
            stranger.port_id, self.seen_as(stranger)["x-channel-port-id"]
        )

    def test_a_new_guest_never_gets_a_4xx(self):
        self.bind(self.web_channel(), self.blue)
        guest = self.blue.add_guest("10.0.0.11")
        self.service.write_inventory(n.inventory() for n in self.networks)
        self.assertIn(self.get(guest)[0], (200, 503))

    def test_an_address_does_not_carry_its_last_holders_identity(self):
        self.bind(self.web_channel(require="network"), self.blue)
        self.alice.ip("link set eth0 down")
        successor = self.blue.add_guest(self.alice.address)
        self.assertNotIn("x-channel-port-id", self.seen_as(successor))

    def test_a_changed_identity_ends_only_that_guests_connections(self):
        neighbour = self.blue.add_guest("10.0.0.11")
        self.publish()
        self.bind(self.line_channel(), self.blue)
        changed, kept = (
            self.connect(g, 1688) for g in (self.alice, neighbour)
        )
        self.say(changed), self.say(kept)
        self.alice.instance_id = neighbour.port_id
        self.publish()
        self.assert_cut_off(changed)
        self.say(kept)
