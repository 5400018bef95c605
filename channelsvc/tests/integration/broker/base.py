"""Shared brokers with a virtual host for each test, and our programs."""

import atexit
import contextlib
import functools
import json
import pathlib
import socket
import subprocess
import uuid

import kombu
import oslo_messaging
import requests
from testtools import content

from channelsvc.broker import passive
from channelsvc.tests import base, daemon, servers
from channelsvc.tests.deployment import Deployment
from channelsvc.tests.integration.guest_rpc import agent, harness
from channelsvc.tests.unit.conductor import base as conductor_base
from channelsvc.tests.unit.conductor.static_networks import BLUE

GUIDE = pathlib.Path(base.__file__).parents[2] / "doc/source/install/files"

until = harness.until


@functools.cache
def strict_broker():
    server = servers.StrictRabbitMQ(port=5972)
    server.setUp()
    atexit.register(server.cleanUp)
    return server


class BrokerTestCase(conductor_base.DatabaseTestCase, base.SealedTestCase):
    TIMEOUT = 600
    #: Whether the broker refuses transient queues.
    STRICT = False

    def setUp(self):
        super().setUp()
        self.broker = (
            strict_broker() if self.STRICT else harness.shared_broker()
        )
        self.broker.start()
        self.vhost = uuid.uuid4().hex
        self.url = self.broker.create_vhost(self.vhost)

    @contextlib.contextmanager
    def channel(self):
        with kombu.Connection(self.url.replace("rabbit", "amqp", 1)) as opened:
            yield opened.channel()

    def on_broker(self, exchange, queue):
        """Return those of the two that exist."""
        with self.channel() as channel:
            found = {
                exchange: passive.has_exchange(channel, exchange),
                queue: passive.has_queue(channel, queue),
            }
        return [name for name in found if found[name]]

    def stock_server(self, exchange, query):
        """Start another service's RPC server, and see that it answers."""
        target = oslo_messaging.Target(exchange, "theirs", server="one")
        started = agent.Agent(self.url + query, target=target)
        self.addCleanup(started.stop)
        client = oslo_messaging.get_rpc_client(started.transport, target)
        self.assertEqual(1, client.call({}, "echo", value=1))

    def stock_notifier(self, exchange, topic, query):
        conf = agent.configuration()
        oslo_messaging.TransportURL.parse(conf, self.url)  # Adds the option.
        conf.set_override("control_exchange", exchange)
        bus = oslo_messaging.get_notification_transport(conf, self.url + query)
        self.addCleanup(bus.cleanup)
        return oslo_messaging.Notifier(
            bus, "theirs", "messagingv2", topics=[topic], retry=0
        )

    def await_log(self, words):
        until(lambda: words in self.log.output, words)


class ProgramTestCase(BrokerTestCase):
    """Runs the console scripts on SQLite, with a static inventory."""

    def setUp(self):
        super().setUp()
        self.directory = pathlib.Path(self.conf.state_path)
        self.service = Deployment(self.directory)
        self.service.inventory_file.write_text(BLUE)

    def configure(self, *texts):
        """Write the next programs' configuration. Later texts win."""
        self.service.configure(
            f"[DEFAULT]\nstate_path = {self.directory}",
            f"transport_url = {self.url}",
            f"[database]\nconnection = {self.conf.database.connection}",
            "[api]\nmetrics_port = 9799",
            "[guests]\nlibvirt_uri =",
            *texts,
        )

    def guides_options(self, name="channelsvc.conf"):
        text = (GUIDE / name).read_text()
        return text[text.index("[oslo_messaging_rabbit]") :]

    def launch(self, program):
        """Return a process whose ``ready()`` tells if it told systemd so."""
        name = f"{program}-{uuid.uuid4().hex}"
        systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.addCleanup(systemd.close)
        systemd.bind(f"\0{name}")
        systemd.setblocking(False)

        def ready():
            with contextlib.suppress(BlockingIOError):
                return systemd.recv(64, socket.MSG_PEEK) == b"READY=1"
            return False

        process = daemon.Daemon(
            name,
            self.service.command(program),
            self.directory,
            {"NOTIFY_SOCKET": f"@{name}"},
            ready,
        )
        self.addCleanup(process.kill)
        self.addCleanup(
            lambda: self.addDetail(
                name, content.text_content(process.log_tail(15))
            )
        )
        process.launch()
        return process

    def start(self, *programs):
        processes = [self.launch(program) for program in programs]
        for process in processes:
            process.wait()
        return processes

    def upgrade_check(self):
        """Return the result code and the details of the broker's check."""
        done = subprocess.run(
            self.service.command("status", "upgrade", "check", "--json"),
            capture_output=True,
            text=True,
            check=False,
        )
        [found] = (
            each
            for each in json.loads(done.stdout)["checks"]
            if each["check"] == "Broker"
        )
        self.assertGreaterEqual(done.returncode, found["result"])
        return found["result"], found["details"]

    def await_health(self, status, broker, conductor):
        expected = {"status": status, "broker": broker, "conductor": conductor}
        seen = []

        def matches():
            url = f"{self.service.url}/healthcheck"
            response = requests.get(url, timeout=60)
            seen.append(response.status_code)
            return response.json() == expected

        until(matches, str(expected))
        self.assertEqual({200}, set(seen))
