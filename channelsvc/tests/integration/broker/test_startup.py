"""What our programs say and do when the broker is down or refuses them."""

import socket
import time

from oslo_upgradecheck.upgradecheck import Code
import requests

from channelsvc.db.observed import agents
from channelsvc.db.tables import observed
from channelsvc.rpc import conductor, transport
from channelsvc.tests import daemon, servers
from channelsvc.tests.integration.broker import base
from channelsvc.tests.integration.guest_rpc import harness
from channelsvc.tests.unit.conductor.static_networks import BLUE_ID


class Case(base.ProgramTestCase):
    def leased(self):
        with self.database.reading() as connection:
            rows = connection.execute(observed.leases.select()).all()
        return any(row.expires_at > time.time() for row in rows)

    def assert_not_serving(self, process, words):
        base.until(lambda: words in process.log.read_text(), words)
        base.until(lambda: "stands by until" in process.log.read_text(), "it")
        base.until(lambda: not self.leased(), "the lease to be free")
        self.assertFalse(process.ready())

    def assert_finds(self, code, words):
        found, details = self.upgrade_check()
        self.assertEqual(code, found, details)
        self.assertIn(words, details)

    def assert_answers(self, query):
        bus = transport.connect(self.make_conf(), self.url + query)
        self.addCleanup(bus.cleanup)
        client = conductor.ConductorClient(bus)
        self.assertTrue(client.read_network(BLUE_ID, timeout=60))

    def run_script(self, name):
        """Run one of the guide's scripts against this test's broker."""
        control = " ".join(f"'{word}'" for word in self.broker.control_command)
        script = (base.GUIDE / name).read_text()
        script = script.replace("RABBIT_PASS", servers.PASSWORD)
        daemon.run(
            "bash", "-ec", f'rabbitmqctl() {{ {control} "$@"; }}\n{script}'
        )


class MovingToQuorumQueues(Case):
    def reported_at(self):
        with self.database.reading() as connection:
            return max(
                (row.reported_at for row in agents.find(connection)), default=0
            )

    def test_the_old_exchange_is_named_and_a_new_virtual_host_works(self):
        self.configure()
        for process in self.start("conductor", "agent"):
            process.kill()

        self.configure(self.guides_options())
        refused, _ = self.launch("conductor"), self.start("api")
        self.assert_not_serving(refused, "PRECONDITION_FAILED")
        self.assert_finds(Code.FAILURE, "'durable' for exchange 'channelsvc'")
        self.await_health("DEGRADED", "mismatched", "unknown")
        refused.stop()

        self.run_script("rabbitmq-vhost.sh")
        self.addCleanup(self.broker.control, "delete_vhost", "channelsvc")
        self.url = self.url.replace(self.vhost, "channelsvc")
        self.url = self.url.replace("openstack", "channelsvc")
        self.configure(self.guides_options())
        moved_at = time.time()
        self.start("conductor", "agent")
        base.until(lambda: self.reported_at() > moved_at, "a report")
        self.assertEqual((Code.SUCCESS, None), self.upgrade_check())

    def test_a_refused_conductor_tries_again_until_it_works(self):
        with self.channel() as channel:
            channel.exchange_declare("channelsvc", "topic", auto_delete=False)
            self.configure(self.guides_options())
            process = self.launch("conductor")
            self.assert_not_serving(process, "Listening for calls failed")
            listed = self.broker.control("list_connections", "vhost")
            # This test's, the last try's, and one that is being replaced.
            self.assertLessEqual(listed.count(self.vhost), 3)
            channel.exchange_delete("channelsvc")
        process.wait()
        base.until(self.leased, "the lease")
        self.assert_answers(harness.QUORUM)


class WithoutTransientQueues(Case):
    STRICT = True

    def test_the_default_options_are_refused_in_words(self):
        self.configure()
        process = self.launch("conductor")
        self.assert_finds(Code.FAILURE, "refuses transient queues")
        self.assert_not_serving(process, "transient_nonexcl_queues")

    def test_the_guides_account_and_options_through_an_outage(self):
        self.broker.control("delete_user", "channelsvc")
        self.run_script("rabbitmq.sh")
        self.url = self.broker.url.replace(servers.USER, "channelsvc")
        self.configure(self.guides_options())
        self.assert_finds(Code.WARNING, "No conductor listens")
        self.start("conductor", "api")
        self.await_health("OK", "up", "up")
        self.assert_answers(harness.QUORUM)

        self.broker.stop()
        base.until(lambda: not self.leased(), "the lease to be free")
        self.await_health("DEGRADED", "down", "unknown")
        metrics = requests.get("http://127.0.0.1:9799", timeout=60).text
        self.assertIn("channelsvc_api_broker_up 0", metrics)
        self.assert_finds(Code.FAILURE, "Cannot use the broker")

        self.broker.start()
        base.until(self.leased, "the lease")
        self.await_health("OK", "up", "up")


class OtherParts(Case):
    def test_the_agent_serves_metrics_once_its_port_is_free(self):
        self.configure()
        with socket.create_server(("127.0.0.1", 9798)):
            [process] = self.start("agent")
            self.assertIn("[metrics] port", process.log.read_text())
        base.until(lambda: daemon.listening("127.0.0.1", 9798), "metrics")

    def test_a_wrong_password_is_named_and_not_shown(self):
        self.url = self.url.replace("secret", "s3cret")
        self.configure()
        code, details = self.upgrade_check()
        self.assertEqual(Code.FAILURE, code)
        self.assertIn("ACCESS_REFUSED", details)
        self.assertNotIn("s3cret", details)
