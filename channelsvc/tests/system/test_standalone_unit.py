"""install/standalone.rst, followed under a real systemd."""

from channelsvc.sandbox import waiting
from channelsvc.tests import daemon
from channelsvc.tests.system import (
    container,
    guide,
    inbound,
    scenario,
    traffic,
)

UNIT = "channelsvc-standalone"
STATE = "/var/lib/channelsvc"
DATABASE = f"{STATE}/channelsvc.sqlite"
RPC_PORT = 5000


class StandaloneUnitTest(scenario.UnitsTestCase):
    def test_a_guest_is_served_whatever_happens_to_the_service(self):
        host = self.useFixture(guide.StandaloneHost([self.network]))
        host.install()
        host.start()
        self.hold_traffic(host)
        listed = host.run(host.commands(host.PAGE, "OS_CLOUD"))
        self.assertIn(container.HOSTNAME, listed)
        caller = self.useFixture(inbound.Caller(host, self.network))
        caller.check_the_command()
        self.check_private()
        # The namespaces of its ports must outlive it.
        pid = host.show(UNIT, "MainPID")
        host.run(f"test /proc/{pid}/ns/mnt -ef /proc/1/ns/mnt")

        host.run(f"chmod 644 {DATABASE}")  # As the first release made it.
        self.restart_with_options()
        self.check_private()
        self.reinstall_units()
        self.check_guests_reach_the_bridge()
        self.rotate_logs()
        self.assertIn(
            "The relay is serving",
            host.run(f"zcat {STATE}/relay/relay.log.1.gz"),
        )

        self.kill(UNIT)
        self.check_serving()
        caller.dial().close()
        self.empty_and_restore_the_database()
        self.check_serving()
        self.check_no_traceback()

        host.follow(host.PAGE, "--stop")
        self.assertRaises(
            ConnectionRefusedError, self.guest.connect, traffic.PORTS["tcp"]
        )

    def restart_with_options(self):
        """A relay with the new options takes over from the old one."""
        host = self.host
        bus = {"transport_url": "kombu+memory:///", "exchanges": "trove"}
        host.set_options(
            "standalone.conf",
            relay={"access_log": scenario.ACCESS_LOG},
            **{"bus:main": bus},
        )
        pid_file = host.path(f"{STATE}/relay/relay.pid")
        before = pid_file.read_text()
        host.run(f"systemctl restart {UNIT}")
        waiting.until(
            lambda: pid_file.read_text() != before,
            "a new relay",
            daemon.PATIENCE,
        )

    def check_private(self):
        """Another user can read nothing but the inventory and process ids."""
        readable = self.host.run(
            "setpriv --reuid=daemon --regid=daemon --clear-groups "
            f"find {STATE} /etc/channelsvc -type d ! -readable -prune "
            "-o -type f -readable ! -name '*.pid' -print"
        )
        self.assertEqual([f"{STATE}/inventory.yaml"], readable.split())

    def check_guests_reach_the_bridge(self):
        rpc = {
            "bus": "main",
            "exchange": "trove",
            "topic": "guestagent.{instance_id}",
            "calls": ["describe"],
        }
        channel = {
            "name": "rpc",
            "protocol": "rpc",
            "ports": [RPC_PORT],
            "rpc": rpc,
        }
        traffic.publish(self.host, self.network, channel)
        record = self.record_of_a_connection(RPC_PORT)
        self.assertEqual("finished", record["reason"])

    def empty_and_restore_the_database(self):
        host = self.host
        host.run(f"systemctl stop {UNIT}; cp {DATABASE} /root/backup")
        host.run(f": >{DATABASE}")
        self.assertEqual(1, host.attempt(f"systemctl start {UNIT}").returncode)
        host.run(f"systemctl stop {UNIT}; journalctl --sync")
        self.assertIn("Restore it from a backup", host.journal("-u", UNIT))
        self.held.check()
        host.run(f"cp /root/backup {DATABASE}; systemctl start {UNIT}")
