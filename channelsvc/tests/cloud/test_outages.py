"""Known guests lose nothing while the control plane is down."""

import concurrent.futures
import contextlib
import threading
import uuid

from channelsvc.sandbox import waiting
from channelsvc.tests.cloud import base, inbound
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts
from channelsvc.tests.cloud.lab.workloads import tenants

PORT_ADDRESS = "10.0.0.77"


class OutageTest(inbound.InboundTestCase):
    def setUp(self):
        super().setUp()
        self.network = tenants.Network(self.alice)
        self.guest = self.boot(self.network, "10.0.0.10")
        self.wanted = base.whole_identity(self.network, self.guest)
        channels = self.channels()
        self.web = channels[0]
        self.bindings = [self.bind(each, self.network) for each in channels]
        self.bindings.append(
            self.bind(
                self.web_channel(name="on-a-port"),
                self.network,
                mode="port",
                ip_address=PORT_ADDRESS,
            )
        )
        self.serve_echo(self.guest)
        self.admit(self.alice, inbound.ECHO)
        self.bindings.append(self.bind(self.echo_channel(), self.network))
        self.dialled_in = self.await_reach(self.alice, self.guest)

    def check_log(self, name, text):
        """Libraries log a traceback when their server goes."""

    @contextlib.contextmanager
    def steady_traffic(self):
        """Fail unless every request, old connection or new, is answered."""
        held = self.connect(self.guest, base.LINES)
        done = threading.Event()

        def once():
            self.assertEqual(self.guest.port_id, self.say(held)["port_id"])
            self.assert_echoes(self.dialled_in)
            for protocol in ("http", "tcp", "udp"):
                self.assertEqual(
                    self.wanted, self.identity(self.guest, protocol)
                )
            self.assertEqual(
                self.wanted, self.identity(self.guest, host=PORT_ADDRESS)
            )

        def repeat():
            while not done.wait(0.2):
                once()

        once()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            traffic = pool.submit(repeat)
            try:
                yield
            finally:
                done.set()
        traffic.result()
        once()

    @contextlib.contextmanager
    def outage(self, name, dialler=None):
        """Stop a service, crash the agents meanwhile, and see all recover."""
        [port] = self.service_ports()
        with self.steady_traffic():
            stopped = self.stop(name)
            agents = [self.kill("channelsvc-agent", h) for h in hosts.ALL]
            if name != "mariadb":
                self.reach(dialler or self.alice, self.guest).close()
            self.start(agents)
            yield
            self.start(stopped)
            self.assert_converges()
        [same] = self.service_ports()
        for field in ("id", "binding:host_id"):
            self.assertEqual(port[field], same[field])

    def assert_converges(self):
        for user in (self.alice, self.bob):
            waiting.until(
                lambda user=user: self.bind_unknown_network(user) == 404,
                "the API to reach Neutron again",
                180,
            )
        header = {"X-Change": str(uuid.uuid4())}
        self.edit(self.web, http={"headers": header})
        waiting.until(
            lambda: (
                self.seen_as(self.guest).get("x-change") == header["X-Change"]
            ),
            "a change to reach the host",
            180,
        )
        for binding in self.bindings:
            self.await_status(binding)

    def bind_unknown_network(self, user):
        """Make a request that needs every part of the control plane."""
        binding = {
            "channel_id": self.web["id"],
            "network_id": str(uuid.uuid4()),
        }
        return user.channel.client.post(
            "/v1/bindings", json={"binding": binding}, raise_exc=False
        ).status_code

    def test_conductors_then_neutron_then_keystone(self):
        for name in ("channelsvc-conductor", "neutron"):
            with self.outage(name):
                self.assertEqual(503, self.bind_unknown_network(self.alice))
                self.assertEqual(5, len(self.alice.channel.get("/bindings")))

        # The APIs have not seen these tokens, so they must ask Keystone.
        users = [accounts.User("alice"), accounts.User("bob")]
        for user in users:
            user.channel.client.get("/")
        # The proxy believes a token for a minute from when it checked it.
        self.reach(users[0], self.guest).close()
        with self.outage("keystone", dialler=users[0]):
            for user in users:
                self.assertEqual(503, self.bind_unknown_network(user))

    def test_database(self):
        with self.outage("mariadb"):
            for user in ("alice", "bob"):
                answer = self.api("GET", "/bindings", user=user, expect=503)
                self.assertEqual(503, answer["errors"][0]["status"])

    def test_broker(self):
        self.await_reconnection_at_end()
        with self.outage("rabbitmq"):
            self.assertEqual(503, self.bind_unknown_network(self.alice))
            self.edit(self.web, http={"headers": {"X-Offline": "yes"}})
            # Every agent now looks lost, which must not move the port.
            waiting.until(
                lambda: (
                    not any(
                        agent["alive"]
                        for agent in self.admin.channel.get("/agents")
                    )
                ),
                "the agents to count as gone",
                120,
            )
        self.assertEqual("yes", self.seen_as(self.guest)["x-offline"])
