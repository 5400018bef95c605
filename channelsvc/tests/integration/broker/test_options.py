"""The options that Kolla, OpenStack-Ansible and DevStack give a service."""

import contextlib
import re
import socket

import oslo_messaging
import requests

from channelsvc.broker import passive
from channelsvc.conductor import heartbeats
from channelsvc.db.observed import agents
from channelsvc.model.wire.report import Report
from channelsvc.rpc import conductor, heartbeat, transport
from channelsvc.tests import api, servers, stand_in
from channelsvc.tests.integration.broker import base
from channelsvc.tests.integration.guest_rpc import harness
from channelsvc.tests.unit.conductor.static_networks import BLUE_ID

KOLLA_QUEUES = "".join(
    f"{name} = {value}\n"
    for name, value in servers.KOLLA_QUEUE_OPTIONS.items()
)
KOLLA = f"""
[DEFAULT]
host = not-this-machine
log_dir = LOG_DIR
use_stderr = false
[oslo_concurrency]
lock_path = /proc/unwritable
[database]
connection_recycle_time = 10
max_pool_size = 1
max_retries = -1
[keystone_authtoken]
memcache_security_strategy = ENCRYPT
memcache_secret_key = secret
[oslo_middleware]
enable_proxy_headers_parsing = true
[oslo_messaging_notifications]
driver = noop
[oslo_messaging_rabbit]
heartbeat_in_pthread = false
processname = one-for-all
{KOLLA_QUEUES}
"""
OPENSTACK_ANSIBLE = f"""
[DEFAULT]
use_journal = true
use_stderr = false
fatal_deprecations = false
executor_thread_pool_size = 64
rpc_response_timeout = 60
[database]
max_overflow = 50
max_pool_size = 5
pool_timeout = 30
[keystone_authtoken]
token_cache_time = 300
memcache_security_strategy = ENCRYPT
memcache_secret_key = secret
memcache_use_advanced_pool = true
[oslo_messaging_notifications]
driver = messagingv2
[oslo_messaging_rabbit]
rpc_conn_pool_size = 30
rabbit_quorum_delivery_limit = 20
rabbit_quorum_max_memory_bytes = 1048576
{KOLLA_QUEUES}
"""
DEVSTACK = """
[DEFAULT]
debug = true
use_journal = true
log_color = true
logging_debug_format_suffix = {{(pid=%(process)d) %(funcName)s}}
logging_context_format_string = %(color)s%(levelname)s %(global_request_id)s \
%(project_name)s %(user_name)s %(instance)s%(message)s
logging_default_format_string = %(color)s%(levelname)s %(instance)s%(message)s
logging_exception_prefix = ERROR %(name)s %(instance)s
[oslo_messaging_rabbit]
heartbeat_timeout_threshold = 20
heartbeat_rate = 2
"""
#: Options that need more than a switch, and some that only the first
#: release's sample listed.
OTHERS = """
[DEFAULT]
log_file = LOG_DIR/all.log
log_rotation_type = size
rate_limit_interval = 1
rate_limit_burst = 10000
publish_errors = true
rpc_response_timeout = 1
[cors]
allowed_origin = https://horizon.example
[keystone_authtoken]
memcache_security_strategy = MAC
memcache_secret_key = secret
cache = swift.cache
delay_auth_decision = true
[neutron]
min_version = 2
[oslo_messaging_kafka]
consumer_group = channelsvc
[oslo_messaging_metrics]
metrics_socket_file = LOG_DIR/collector.sock
[oslo_messaging_rabbit]
kombu_compression = gzip
"""
SAMPLE = base.GUIDE.parents[3] / "etc/channelsvc/channelsvc.conf.sample"
#: Switches that need other servers or exclude others, and have other tests.
TESTED_ELSEWHERE = {
    "fatal_deprecations",
    "gateway",
    "rabbit_quorum_queue",
    "rabbit_stream_fanout",
    "rabbit_transient_quorum_queue",
    "spawn",
    "ssl",
}


def flipped_switches():
    """Return the sample file with each boolean set against its default."""
    lines = []
    for line in SAMPLE.read_text().splitlines():
        switch = re.fullmatch(r"#(\w+) = (true|false)", line)
        if switch and switch[1] not in TESTED_ELSEWHERE:
            lines.append(f"{switch[1]} = {switch[2] == 'false'}")
        elif line.startswith("["):
            lines.append(line)
    return "\n".join(lines)


class Keystone(stand_in.Cloud):
    """Takes any token for an admin's."""

    def answer(self, method, path, query, body):
        version = {
            "id": "v3.14",
            "status": "stable",
            "links": [{"rel": "self", "href": f"{self.url}/v3/"}],
        }
        if not path.endswith("/auth/tokens"):
            return 200, {"version": version}
        named = {"name": "admin", "domain": {"id": "default", "name": "D"}}
        endpoint = {"interface": "internal", "url": f"{self.url}/v3"}
        token = {
            "methods": ["password"],
            "expires_at": "2999-01-01T00:00:00Z",
            "user": {"id": "admin", **named},
            "project": {"id": "admin", **named},
            "roles": [
                {"id": role, "name": role} for role in api.USERS["admin"][1]
            ],
            "catalog": [
                {"id": "1", "type": "identity", "endpoints": [endpoint]},
                {"id": "2", "type": "channel", "endpoints": []},
            ],
        }
        return 200, {"token": token}


class Case(base.ProgramTestCase):
    def serve_with(self, options):
        """Run an API, a conductor and an agent, and use all three."""
        keystone = self.useFixture(Keystone())
        cache = self.useFixture(servers.Memcached())
        self.configure(
            "[api]\nauth_strategy = keystone\n[keystone_authtoken]\n"
            f"auth_type = v3password\nauth_url = {keystone.url}/v3\n"
            "user_id = channelsvc\npassword = secret\nproject_id = service\n"
            f"www_authenticate_uri = {keystone.url}\n"
            f"memcached_servers = {cache.address}\n",
            options.replace("LOG_DIR", str(self.directory)),
        )
        self.start("conductor", "api", "agent")

        def post(path, body):
            headers = {"X-Auth-Token": "any"}
            url = f"{self.service.url}/v1/{path}"
            return requests.post(url, json=body, headers=headers, timeout=60)

        made = post("channels", api.channel_body())
        self.assertEqual(201, made.status_code, made.text)
        # Only a conductor's reply can tell the API that there is no such one.
        binding = {
            "channel_id": made.json()["channel"]["id"],
            "network_id": api.new_id(),
        }
        refused = post("bindings", {"binding": binding})
        self.assertIn(refused.status_code, (400, 404), refused.text)
        base.until(self.agents, "the agent's report")
        self.await_health("OK", "up", "up")

        validations = [
            request
            for request in keystone.requests
            if request.startswith("GET /v3/auth/tokens")
        ]
        self.assertEqual(1, len(validations))
        with socket.create_connection((cache.host, cache.port)) as asking:
            asking.sendall(b"stats\r\nquit\r\n")
            self.assertIn("STAT get_hits 1\n", asking.makefile().read())
        self.logs = "".join(
            path.read_text() for path in self.directory.glob("*.log")
        )
        self.assertIn("The API listens on", self.logs)
        self.assertNotIn("Logging error", self.logs)

    def check_heartbeats(self, options, query=""):
        """A conductor starts in a large fleet, and then loses its database."""
        for number in range(heartbeats.FEWEST_HOSTS):
            self.report(f"node{number}", full=True)
        self.configure(options)
        self.start("conductor")
        bus = transport.connect(self.make_conf(), self.url + query)
        self.addCleanup(bus.cleanup)
        client = conductor.ConductorClient(bus)
        report = Report(host="new", version="1", interval=10, full=True)

        def passes():
            with contextlib.suppress(conductor.Unavailable):
                offered = client.report(report).takes_heartbeats
                return offered and client.check("new", ["namespace:none"])

        def listening():
            with self.channel() as channel:
                return passive.has_consumer(channel, heartbeat.TOPIC)

        def heard():
            with self.database.reading() as connection:
                return agents.get(connection, "node0").reported_at

        self.assertEqual("0:0", base.until(passes, "a check to pass"))
        self.execute("UPDATE agents SET reported_at = 0")
        client.alive("no\0host")
        client.alive("node0")
        base.until(heard, "the heartbeat")

        self.execute("ALTER TABLE agents RENAME TO lost")
        client.alive("node0")
        base.until(lambda: not listening(), "it to leave them to others")
        self.execute("ALTER TABLE lost RENAME TO agents")
        base.until(listening, "it to take heartbeats again")

    def execute(self, statement):
        self.database.write(lambda sql: sql.exec_driver_sql(statement))

    def agents(self):
        with self.database.reading() as connection:
            return agents.find(connection)


class QuorumQueues(Case):
    STRICT = True

    def test_kolla(self):
        self.serve_with(KOLLA)
        stem = "reply_not-this-machine:channelsvc-one-for-all"

        def reply_queues():
            listed = self.broker.control(
                "list_queues", "-p", self.vhost, "name", "consumers"
            )
            return {line for line in listed.splitlines() if "reply" in line}

        # The broker counts a quorum queue's consumers every few seconds.
        base.until(
            lambda: reply_queues() == {f"{stem}:1\t1", f"{stem}:2\t1"},
            "a reply queue for each process, with one consumer",
        )

    def test_heartbeats(self):
        self.check_heartbeats(self.guides_options(), harness.QUORUM)

    def test_openstack_ansible(self):
        self.serve_with(OPENSTACK_ANSIBLE)
        bus = transport.connect(self.make_conf(), self.url + harness.QUORUM)
        self.addCleanup(bus.cleanup)
        # A caller without the queue manager, as a released agent must be.
        client = conductor.ConductorClient(bus)
        self.assertTrue(client.read_network(BLUE_ID, timeout=60))


class ClassicQueues(Case):
    def test_devstack(self):
        self.serve_with(f"{DEVSTACK}[DEFAULT]\nfatal_deprecations = true")

    def test_heartbeats(self):
        self.check_heartbeats("")

    def test_every_switch_in_the_sample_and_other_options(self):
        self.serve_with(flipped_switches() + OTHERS)
        query = "amqp_durable_queues=true&amqp_auto_delete=true"
        bus = transport.connect(self.make_conf(), f"{self.url}?{query}")
        self.addCleanup(bus.cleanup)
        target = oslo_messaging.Target(transport.EXCHANGE, conductor.TOPIC)
        client = oslo_messaging.get_rpc_client(bus, target)
        self.assertEqual("pong", client.call({}, "oslo_rpc_server_ping"))
