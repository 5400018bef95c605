"""A bus over TLS."""

import pathlib
from urllib import parse

from channelsvc.tests import certificates, servers
from channelsvc.tests.integration.guest_rpc import harness


class SecureRabbitMQ(servers.RabbitMQ):
    default_port = 5872
    tls_port = 5871

    def __init__(self, identity):
        super().__init__()
        self._identity = identity

    def prepare(self):
        super().prepare()
        pem = self.directory / "server.pem"
        pem.write_text(self._identity.certificate + self._identity.key)
        with (self.directory / "rabbitmq.conf").open("a") as config:
            config.write(
                f"listeners.ssl.1 = {self.host}:{self.tls_port}\n"
                f"ssl_options.certfile = {pem}\n"
                f"ssl_options.keyfile = {pem}\n"
            )


class Tls(harness.BusTestCase):
    def start_broker(self):
        self.authority = certificates.Authority()
        identity = self.authority.issue("localhost")
        return self.useFixture(SecureRabbitMQ(identity))

    def bridge_trusting(self, authority):
        # Where the bridge can read it once it has dropped its privileges.
        trusted = pathlib.Path(f"/run/{id(authority)}.pem")
        trusted.write_text(authority.certificate)
        query = parse.urlencode({"ssl": "true", "ssl_ca_file": trusted})
        url = (
            f"rabbit://{servers.USER}:{servers.PASSWORD}@localhost:"
            f"{self.broker.tls_port}/?{query}"
        )
        bridge = harness.Bridge(self.temp_dir(), url, self.exchange)
        self.addCleanup(bridge.process.stop)
        return bridge

    def test_the_broker_is_verified_and_large_messages_pass(self):
        doubting = self.bridge_trusting(certificates.Authority())
        doubting.process.launch()
        harness.until(
            lambda: "CERTIFICATE_VERIFY" in doubting.process.log_tail(),
            "a complaint",
        )
        self.assertFalse(doubting.state().buses["main"].connected)

        bridge = self.bridge_trusting(self.authority)
        bridge.start()
        guest = harness.make_guest(self.exchange, self.topic)
        bridge.serve(guest)
        self.start_agent(bridge.url(guest))
        client = self.caller(server=guest.instance_id)
        for size in (1, 500_000, 1):
            value = "x" * size
            self.assertEqual(value, client.call({}, "echo", value=value))
