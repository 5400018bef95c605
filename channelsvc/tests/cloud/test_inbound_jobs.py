"""Stock programs reach guests that have no router, as the manual says."""

import json
import os

import requests
import yaml

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import waiting
from channelsvc.tests import daemon, diagnosis, manual, servers
from channelsvc.tests.cloud import inbound
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import tenants

PROMETHEUS = f"{inbound.CALLER.address}:9090"


class PrometheusTest(inbound.InboundTestCase):
    PAGE = "jobs/node-exporter.rst"

    def boot_exporter(self, network, address):
        guest = self.boot(network, address)
        self.launch(
            f"exporter-{guest.name}",
            guest.command(
                "prometheus-node-exporter",
                "--collector.disable-defaults",
                "--collector.netclass",
            ),
        )
        return guest

    def start_prometheus(self, user):
        credential = user.identity.call(
            "POST",
            f"/users/{user.session.get_user_id()}/application_credentials",
            {"application_credential": {"name": tenants.unique("scrape")}},
        )
        [text] = manual.blocks(self.PAGE, "yaml")
        config = yaml.safe_load(
            text.replace("proxy.example.com", inbound.CALLER.name)
            .replace("CREDENTIAL_ID", credential["id"])
            .replace("SECRET", credential["secret"])
        )
        [job] = config["scrape_configs"]
        job["scrape_interval"] = "3s"
        job["http_sd_configs"][0]["refresh_interval"] = "2s"
        path = self.directory / "prometheus.yml"
        path.write_text(yaml.safe_dump(config))
        self.launch(
            "prometheus",
            inbound.CALLER.command(
                "prometheus",
                f"--config.file={path}",
                f"--storage.tsdb.path={self.directory}/data",
                f"--web.listen-address={PROMETHEUS}",
            ),
        )

    def scraped(self):
        """Return who Prometheus says each guest is, and the MAC it gave."""
        answer = requests.get(
            f"http://{PROMETHEUS}/api/v1/query",
            {"query": 'node_network_info{device="eth0"}'},
            timeout=60,
        )
        answer.raise_for_status()
        series = (each["metric"] for each in answer.json()["data"]["result"])
        return {
            (each["project_id"], each["instance_id"], each["address"])
            for each in series
        }

    def await_scraped(self, wanted):
        try:
            waiting.until(lambda: self.scraped() == wanted, "samples", 120)
        except TimeoutError:
            self.assertEqual(wanted, self.scraped())

    def test_two_projects_with_one_address_and_then_a_new_server(self):
        self.follow(self.PAGE, monitoring="admin")
        self.start_prometheus(self.admin)
        wanted = set()
        for user in self.alice, self.bob:
            network = tenants.Network(user)
            guest = self.boot_exporter(network, "10.0.0.10")
            self.admit(user, 9100)
            wanted.add((user.project_id, guest.instance_id, guest.mac))
        self.await_scraped(wanted)

        late = self.boot_exporter(network, "10.0.0.11")
        wanted.add((user.project_id, late.instance_id, late.mac))
        self.await_scraped(wanted)


class SshTest(diagnosis.Diagnosing, inbound.InboundTestCase):
    PAGE = "jobs/ssh.rst"

    def start_sshd(self, guest):
        """Return a client's configuration that trusts this server alone."""
        host_key, key = self.directory / "host", self.directory / "user"
        for each in host_key, key:
            daemon.run("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", each)
        os.makedirs("/run/sshd", exist_ok=True)
        self.launch(
            "sshd",
            guest.command(
                *("/usr/sbin/sshd", "-De", "-f", "/dev/null"),
                *("-h", str(host_key), "-oStrictModes=no"),
                f"-oAuthorizedKeysFile={key}.pub",
                "-oSubsystem=sftp internal-sftp",
            ),
        )
        self.await_listening(guest, 22)
        known = self.directory / "known_hosts"
        known.write_text(f"* {host_key.with_suffix('.pub').read_text()}")
        return (
            f"User root\nIdentityFile {key}\nUserKnownHostsFile {known}\n"
            "BatchMode yes\n"
        )

    def test_ssh_scp_and_ansible(self):
        self.follow(self.PAGE)
        network = tenants.Network(self.alice)
        guest = self.boot(network)
        trust = self.start_sshd(guest)
        [binding] = waiting.until(
            lambda: self.alice.channel.get("/bindings"), "the rule's binding"
        )
        self.await_status(binding)
        remedy = self.await_fault(
            binding, "security_group", LINK_LOCAL_IPV4, port_id=guest.port_id
        )
        self.cli(self.alice, remedy.removeprefix("openstack "))
        waiting.until(
            lambda: self.tunnel(self.alice, guest.instance_id, 22), "sshd", 120
        )

        config = self.directory / "ssh_config"
        [stanza] = manual.blocks(self.PAGE, "text")
        config.write_text(trust + stanza.replace("vm*", guest.name))
        seen = self.call(
            self.alice, "ssh", "-F", config, guest.name, "echo $SSH_CONNECTION"
        ).split()
        self.assertEqual([LINK_LOCAL_IPV4, guest.address], seen[::2])

        sent, copy = self.directory / "sent", self.directory / "copy"
        sent.write_bytes(os.urandom(4 << 20))
        self.call(
            self.alice, "scp", "-F", config, sent, f"{guest.name}:{copy}"
        )
        self.assertTrue(sent.read_bytes() == copy.read_bytes())

        inventory = self.directory / "inventory.json"
        inventory.write_text(
            self.cli(self.alice, "channel target list ssh --ansible")
        )
        config.write_text(trust)
        shown = self.call(
            self.alice,
            *("ansible", "-i", inventory, "all", "-m", "ping"),
            ANSIBLE_SSH_ARGS=f"-F {config}",
            ANSIBLE_HOME=str(self.directory),
            ANSIBLE_PIPELINING="true",
            ANSIBLE_TIMEOUT="120",
            ANSIBLE_PYTHON_INTERPRETER="/usr/bin/python3",
        )
        host, _, result = shown.partition(" | SUCCESS => ")
        self.assertEqual(guest.name, host)
        self.assertEqual("pong", json.loads(result)["ping"])


class _GuestPostgreSQL(servers.PostgreSQL):
    """PostgreSQL in a guest, which logs in whoever reaches it."""

    def __init__(self, guest):
        super().__init__(guest.address)
        self._guest = guest

    def _program(self, name):
        return self._guest.command(*super()._program(name))

    def prepare(self):
        super().prepare()
        (self.directory / "data/pg_hba.conf").write_text(
            "host all all all trust\n"
        )


class PublishingTest(inbound.InboundTestCase):
    def test_a_guest_queries_postgresql_in_another_projects_server(self):
        self.compute_on(hosts.GATEWAY)
        private = tenants.Network(self.alice)
        server = self.boot(private, "10.0.0.10")
        self.useFixture(_GuestPostgreSQL(server))
        self.admit(self.alice, 5432)
        network = tenants.Network(self.bob)
        client = self.plug(network, "10.0.0.10", host=hosts.GATEWAY)

        create = (
            "channel create orders --protocol tcp --port 5432 "
            f"--backend-server {server.name}"
        )
        refused = self.alice.openstack(*create.split())
        self.assertIn("port_backends", refused.stderr)
        quota = f"/quotas/{self.alice.project_id}"
        self.addCleanup(self.admin.channel.delete, quota)
        self.cli(self.admin, "channel quota set alice --port-backends")
        channel = json.loads(self.cli(self.alice, f"{create} -f json"))
        self.cli(
            self.alice, f"channel add project orders {self.bob.project_id}"
        )
        self.bind(channel, network)

        query = client.command(
            *("psql", "--no-psqlrc", "-At", "-U", servers.USER, "postgres"),
            *("-h", LINK_LOCAL_IPV4, "-c", "select host(inet_client_addr())"),
        )
        waiting.until(lambda: daemon.succeeds(*query), "an answer", 120)
        self.assertEqual(LINK_LOCAL_IPV4, daemon.run(*query).strip())

        server.move(hosts.GATEWAY)
        waiting.until(lambda: daemon.succeeds(*query), "the new host", 120)

        self.cli(self.admin, "channel quota set alice --no-port-backends")
        waiting.until(lambda: not daemon.succeeds(*query), "a refusal", 120)
