"""install/upgrade.rst, followed from the latest release under systemd."""

from concurrent import futures
import itertools
import json
import pathlib
import shutil
import subprocess
import tomllib

import fixtures
import oslo_messaging
import requests

from channelclient import signature
from channelsvc.sandbox import waiting
from channelsvc.tests import base, daemon, end_to_end, servers
from channelsvc.tests.compatibility import comparison, internals, objects
from channelsvc.tests.compatibility.releases import LATEST
from channelsvc.tests.system import (
    dependencies,
    guide,
    held_traffic,
    released,
    traffic,
)

TODAY = dependencies.CHECKOUT
PROJECT = tomllib.loads((TODAY / "pyproject.toml").read_text())["project"]
SECRET, SECRET_PORT = f"test-only {objects.TEXT}", 8091
RPC_PORT = 5000
KEYS = "/var/lib/channelsvc/fernet-keys"


class ReleasedStandalone(guide.Host):
    """The release's page on the standalone has no steps for its unit."""

    PAGE = "install/cloud.rst"

    def start(self):
        self.write_identities("/etc/channelsvc")
        self.path("/etc/channelsvc/standalone.conf").write_text(
            "[api]\ntoken_file = /etc/channelsvc/tokens.yaml\n"
            "[inventory]\nfile = /etc/channelsvc/inventory.yaml\n"
        )
        self.run("systemctl enable --now channelsvc-standalone")
        self.wait_until_ready()


class UpgradeTestCase(base.SealedTestCase):
    """``blue`` has traffic, ``red`` gets it later, and no host has ``far``."""

    TIMEOUT = 1500

    def setUp(self):
        super().setUp()
        self.assertNotEqual(
            LATEST.version,
            PROJECT["version"],
            "Raise the version in pyproject.toml: a standalone replaces its "
            "relay only when that differs",
        )
        self.ports = itertools.count(7100)
        self.release = self.useFixture(released.Release())
        self.blue, self.red = self.make_network(), self.make_network()
        self.far = self.make_network(with_site=False)
        self.networks = [self.blue, self.red, self.far]
        self.guest = self.blue.add_guest("10.0.0.10")
        self.red.add_guest("10.0.0.10")
        self.backends = self.useFixture(traffic.Backends())

    def create(self, noun, **fields):
        return self.api("POST", f"/{noun}s", {noun: fields})[noun]

    def fill(self, host):
        """Store every kind of object, and start the traffic."""
        self.api = host.api
        self.held = self.useFixture(
            held_traffic.HeldTraffic(host, self.backends, self.blue)
        )
        self.secret_channel = self.backends.offer(
            host,
            self.blue,
            "http",
            SECRET_PORT,
            signing_secret=SECRET,
            http={"headers": {"X-Api-Key": "test-only-key"}},
        )["channel_id"]
        self.store_every_kind(9000)

    def store_every_kind(self, first_port):
        ids = {
            name: self.create("channel", **fields)["id"]
            for name, fields in objects.channels(first_port).items()
        }
        self.api("PUT", f"/channels/{ids['datagrams']}/projects/alice")
        for name in "web", "stream", "datagrams", "disabled":
            self.create(
                "binding", channel_id=ids[name], network_id=self.far.id
            )
        self.create(
            "rule",
            name=objects.TEXT,
            channel_id=ids["both"],
            network_ids=[self.far.id],
            mandatory=True,
        )
        quota = {"bindings": 99, "backend_cidrs": ["192.0.2.0/24"]}
        self.api("PATCH", "/quotas/alice", {"quota": quota})

    def stored(self):
        """Return every object, less what agents report of it."""
        found = {}
        for plural in "channels", "bindings", "rules", "quotas", "networks":
            found |= self.api("GET", f"/{plural}")
            self.assertTrue(found[plural], plural)
        for binding in found["bindings"]:
            for key in "status", "status_detail", "hosts", "usage", "backends":
                binding.pop(key, None)
        return found

    def check_data(self, before):
        self.assertEqual([], comparison.losses(before, self.stored()))

    def check_secrets(self, host):
        """An edit has hosts fetch them from the database again."""
        path = f"/channels/{self.secret_channel}"
        self.api("PATCH", path, {"channel": {"ports": [SECRET_PORT + 1]}})
        binding = self.create(
            "binding", channel_id=self.secret_channel, network_id=self.red.id
        )
        traffic.await_active(host, binding)
        seen = held_traffic.request(self.red.guests[0], SECRET_PORT + 1)
        self.assertEqual("test-only-key", seen["x-api-key"])
        caller = signature.verify(seen, SECRET)
        self.assertEqual(self.red.id, caller.network_id)

    def install(self, host):
        """Install today's code and units over the release's."""
        host.copy(TODAY)
        for name in "upgrade-code.sh", "units.sh":
            host.type(host.file(name))
        [package] = host.path(guide.VENV).glob("lib/*/*/channelsvc")
        modules = {x.relative_to(package) for x in package.rglob("*.py")}
        self.assertEqual(
            [], [x for x in modules if not (TODAY / package.name / x).exists()]
        )
        for unit in TODAY.glob("etc/systemd/*.service"):
            self.assertEqual("no", host.show(unit.name, "NeedDaemonReload"))
            self.assertIn(
                unit.read_text(), host.run(f"systemctl cat {unit.name}")
            )
        self.held.check()

    def check_agent(self, version):
        waiting.until(
            lambda: (
                [x["version"] for x in self.api("GET", "/agents")["agents"]]
                == [version]
            ),
            f"the agent to report {version}",
            daemon.PATIENCE,
        )

    def check_serving(self, host, **fields):
        """What was open still is, and a new binding opens and closes."""
        port = next(self.ports)
        binding = self.backends.offer(host, self.blue, "http", port, **fields)
        seen = held_traffic.request(self.guest, port)
        self.assertIn(self.guest.instance_id, seen.values())
        self.api("DELETE", f"/bindings/{binding['id']}")
        self.api("DELETE", f"/channels/{binding['channel_id']}")
        waiting.until(
            lambda: not end_to_end.accepts(self.guest, port),
            "the port to close",
            daemon.PATIENCE,
        )
        self.held.check()
        page = requests.get("http://127.0.0.1:9798/metrics", timeout=60).text
        self.assertEqual(1, self.held.flows_admitted(page))

    def check_clean(self, host):
        self.assertNotIn("Traceback", host.journal())
        for log in host.path("/var/lib/channelsvc").glob("*/*.log"):
            self.assertNotIn("Traceback", log.read_text())

    def relay_pid(self, host):
        return host.path("/var/lib/channelsvc/relay/relay.pid").read_text()


class HistoryTest(base.TestCase):
    def test_a_checkout_without_the_release_says_what_to_do(self):
        empty = self.temp_dir()
        daemon.run("git", "init", empty)
        self.patch(dependencies, "CHECKOUT", empty)
        errors = self.assertRaises(
            fixtures.MultipleExceptions, released.Release().setUp
        )
        self.assertIn("git fetch --unshallow", str(errors.args[0][1]))


class CloudUpgradeTest(UpgradeTestCase):
    def test_a_controller_then_a_compute_host_and_back(self):
        controller, compute = self.start_release()
        self.fill(controller)
        self.start_guest_agent(controller)
        self.check_guest_agent()
        before, digests = self.stored(), self.network_digests()

        self.install(controller)
        check = controller.file("upgrade-check.sh").strip()
        controller.type(f"{check} || test $? = 1")
        controller.type(controller.file("upgrade-database.sh"))
        self.follow_each_line(
            controller, controller.file("upgrade-controller.sh")
        )
        self.check_data(before)
        self.check_released_agent(compute, self.add_traits(digests))
        self.check_released_controller(controller, compute)

        before = self.stored()
        self.install(compute)
        restarts = compute.file("upgrade-host.sh")
        self.follow_each_line(compute, restarts)
        self.check_agent(PROJECT["version"])
        self.check_data(before)
        self.check_secrets(controller)
        self.check_released_clients()
        self.move_to_quorum_queues(controller, compute)
        controller.type(check)

        self.install_release_again(compute)
        self.follow_each_line(compute, restarts)
        self.check_agent(LATEST.version)
        for host in controller, compute:
            self.check_clean(host)

    def start_release(self):
        self.database, self.broker = servers.MariaDB(), servers.RabbitMQ()
        for server in self.database, self.broker:
            self.useFixture(server)
        controller, compute = hosts = [
            guide.CloudHost(self.database, self.broker, self.networks)
            for _ in range(2)
        ]
        for host in hosts:
            self.useFixture(host)
        with futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda x: x.install(self.release.checkout), hosts))
        controller.configure()
        controller.follow(controller.PAGE, "db sync")
        controller.follow(controller.PAGE, "enable --now channelsvc-api")
        for name in "agent.conf", "bridge.conf":
            text = compute.file(name)
            compute.path(f"/etc/channelsvc/{name}").write_text(text)
        compute.set_options("agent.conf", guests={"libvirt_uri": ""})
        compute.follow(compute.PAGE, "enable --now channelsvc-agent")
        compute.run("systemctl enable --now channelsvc-bridge")
        controller.wait_until_ready()
        return hosts

    def follow_each_line(self, host, script):
        """Each line replaces one process, and leaves a mix of releases."""
        for line in script.splitlines():
            unit = line.split()[-1]
            pid = host.show(unit, "MainPID")
            host.type(line)
            self.assertNotIn(host.show(unit, "MainPID"), (pid, "0"), line)
            self.check_serving(host)
            self.check_guest_agent()

    def network_digests(self):
        query = "select digest from channelsvc.networks"
        return set(self.database.execute(query).split())

    def add_traits(self, released_digests):
        """Store what today's conductor would, were the inventory Neutron."""
        waiting.until(
            lambda: released_digests.isdisjoint(self.network_digests()),
            "today's conductor to copy the networks",
            daemon.PATIENCE,
        )
        anchors = internals.trait_anchors(self.blue.id)
        for anchor in anchors:
            self.database.execute(
                "insert into channelsvc.network_anchors (network_id, anchor) "
                f"values ('{self.blue.id}', '{anchor}')"
            )
        return anchors

    def check_released_agent(self, compute, anchors):
        """It is started afresh, and so fetches a whole plan."""
        compute.run("systemctl restart channelsvc-agent")
        self.check_serving(compute)
        self.check_agent(LATEST.version)
        plan = compute.path("/var/lib/channelsvc/agent/plan.jsonl")
        waiting.until(
            lambda: all(json.dumps(x) in plan.read_text() for x in anchors),
            "the released agent to take a plan with traits",
            daemon.PATIENCE,
        )

    def check_released_controller(self, upgraded, second):
        """A controller that awaits its turn reads what today's wrote."""

        def move(unit, source, target):
            source.run(f"systemctl stop channelsvc-{unit}")
            target.run(f"systemctl start channelsvc-{unit}")

        for name in "channelsvc.conf", "tokens.yaml", "inventory.yaml":
            path = f"/etc/channelsvc/{name}"
            second.path(path).write_text(upgraded.path(path).read_text())
        shutil.copytree(
            upgraded.path(KEYS), second.path(KEYS), dirs_exist_ok=True
        )
        second.run(f"chown -R channelsvc: {KEYS}")
        self.store_every_kind(9100)
        written = self.stored()

        move("api", upgraded, second)
        self.assertEqual([], comparison.losses(self.stored(), written))
        move("conductor", upgraded, second)
        move("api", second, upgraded)
        self.check_serving(upgraded, signing_secret=SECRET)
        move("conductor", second, upgraded)
        self.check_serving(upgraded)

    def move_to_quorum_queues(self, controller, compute):
        """Follow install/broker.rst, in its order."""
        controller.on_broker(controller.file("rabbitmq-vhost.sh"))
        url = self.broker.url.replace(servers.USER, "channelsvc")
        for host, name in (controller, "channelsvc"), (compute, "agent"):
            host.set_options(
                f"{name}.conf",
                DEFAULT={"transport_url": f"{url}channelsvc"},
                oslo_messaging_rabbit={
                    "rabbit_quorum_queue": True,
                    "rabbit_transient_quorum_queue": True,
                    # The compute host goes back to the release afterwards.
                    "use_queue_manager": host is controller,
                },
            )
        controller.run("systemctl stop channelsvc-conductor")
        compute.run("systemctl restart channelsvc-agent")
        controller.run("systemctl restart channelsvc-api")
        controller.run("systemctl start channelsvc-conductor")
        self.check_serving(controller)
        kinds = self.broker.control("list_queues", "-p", "channelsvc", "type")
        self.assertEqual({"quorum"}, set(kinds.split()))

    def install_release_again(self, host):
        script = host.file("upgrade-code.sh")
        host.copy(self.release.checkout)
        host.type(script + host.file("units.sh") + "systemctl daemon-reload")

    def start_guest_agent(self, host):
        """Run the release's driver in the guest."""
        rpc = {
            "bus": "main",
            "exchange": "trove",
            "topic": "guestagent.{instance_id}",
            "calls": ["prepare", "describe"],
            "guest_casts": {"conductor": ["heartbeat"]},
        }
        channel = self.create(
            "channel",
            name="rpc",
            protocol="rpc",
            ports=[RPC_PORT],
            visibility="public",
            rpc=rpc,
        )
        conf = internals.configuration(self.write_file(""))
        bus = internals.connect_bus(conf, self.broker.url)
        self.addCleanup(bus.cleanup)
        heard = self.heard = []

        class Conductor:
            def heartbeat(self, context, status):
                heard.append(context["channel_instance_id"])

        target = oslo_messaging.Target("trove", "conductor", server="1")
        server = oslo_messaging.get_rpc_server(bus, target, [Conductor()])
        server.start()
        self.addCleanup(server.wait)
        self.addCleanup(server.stop)
        binding = self.create(
            "binding", channel_id=channel["id"], network_id=self.blue.id
        )
        traffic.await_active(host, binding)
        self.release.install()
        command = self.release.python(
            *("-m", "channelsvc.sandbox.guest_agent"),
            f"channel://169.254.169.254:{RPC_PORT}/",
        )
        agent = subprocess.Popen(
            self.guest.command(*command), stdin=subprocess.PIPE
        )
        self.addCleanup(agent.communicate)
        self.addCleanup(agent.kill)
        topic = f"guestagent.{self.guest.instance_id}"
        self.guest_agent = oslo_messaging.get_rpc_client(
            bus, oslo_messaging.Target("trove", topic), timeout=daemon.PATIENCE
        )

    def check_guest_agent(self):
        self.heard.clear()
        self.guest_agent.cast({}, "prepare", database="shop")
        waiting.until(lambda: self.heard, "the guest's cast", daemon.PATIENCE)
        self.assertEqual(self.guest.instance_id, self.heard[0])
        answer = self.guest_agent.call({}, "describe")
        self.assertEqual("shop", answer["database"])

    def check_released_clients(self):
        def run(*arguments):
            return daemon.run(
                *self.release.python(
                    *arguments,
                    OS_AUTH_TYPE="admin_token",
                    OS_TOKEN=guide.TOKEN,
                    OS_ENDPOINT=guide.URL,
                )
            )

        def openstack(words):
            command = ("-m", "openstackclient.shell", "channel")
            return json.loads(run(*command, *words.split(), "-f", "json"))

        backend = f"{traffic.BACKEND_ADDRESS}:{self.backends.ports['http']}"
        program = pathlib.Path(__file__).with_name("released_client.py")
        seen = json.loads(run("-P", program, self.blue.name, backend))
        channels = self.api("GET", "/channels")["channels"]
        self.assertEqual(
            {
                "status": "ACTIVE",
                "hops": True,
                "channels": len(channels),
                "stale edit": "refused",
            },
            seen,
        )
        openstack(
            "create from-cli --public --protocol http --port 7003 "
            f"--backend {backend}"
        )
        bound = openstack(f"bind from-cli {self.blue.name} --wait")
        self.assertIn("ACTIVE", json.dumps(bound))
        listed = openstack("binding list")
        bindings = self.api("GET", "/bindings")["bindings"]
        self.assertEqual(len(bindings), len(listed))
        for port in 7002, 7003:
            seen = held_traffic.request(self.guest, port)
            self.assertIn(self.guest.port_id, seen.values())


class StandaloneUpgradeTest(UpgradeTestCase):
    def test_a_standalone_on_sqlite(self):
        host = self.useFixture(ReleasedStandalone(self.networks))
        host.install(self.release.checkout)
        host.start()
        self.fill(host)
        before, relay = self.stored(), self.relay_pid(host)

        self.install(host)
        host.type(host.file("upgrade-standalone.sh"))
        waiting.until(
            lambda: self.relay_pid(host) != relay,
            "a new relay to take over",
            daemon.PATIENCE,
        )
        self.check_agent(PROJECT["version"])
        self.check_serving(host)
        self.check_data(before)
        self.check_secrets(host)
        self.held.check()
        self.check_clean(host)
