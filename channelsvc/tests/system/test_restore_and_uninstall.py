"""admin/backup.rst and then install/uninstall.rst, under a real systemd.

Neutron's ports and routers are in ``cloud/test_uninstall.py``.
"""

from oslo_config import cfg
import oslo_messaging

from channelclient import signature
from channelsvc.sandbox import waiting
from channelsvc.tests import daemon, end_to_end, servers
from channelsvc.tests.system import guide, held_traffic, scenario

BACKUP, UNINSTALL = "admin/backup.rst", "install/uninstall.rst"
SECRET = "test-only-signing-secret"
UNBOUND_PORT, LATER_PORT = 7200, 7201


class RestoreAndUninstallTest(scenario.UnitsTestCase):
    def test_a_cloud_host(self):
        host = self.make_cloud_host()
        self.start_a_neighbour(host.broker)
        before = self.contents(host) | self.servers_contents(host)
        self.start_cloud_host(host)
        self.hold_traffic(host)
        self.log_to_a_file("channelsvc-conductor")
        host.path("/root/.my.cnf").write_text(
            "[client]\nhost = 127.0.0.1\n"
            f"user = {servers.USER}\npassword = {servers.PASSWORD}\n"
        )

        self.back_up_and_change(host.commands(BACKUP, "mariadb-dump"))
        for step in (
            "systemctl stop channelsvc-api",
            "-xf fernet-keys.tar",
            "db sync",
            "systemctl start channelsvc-conductor",
        ):
            host.follow(BACKUP, step)
            self.held.check()
        self.check_restored()

        host.follow(UNINSTALL, "disable --now")
        host.follow(UNINSTALL, "agent.conf --clean-up")
        host.database.execute(host.commands(UNINSTALL, "DROP DATABASE"))
        host.on_broker(host.commands(UNINSTALL, "delete_user"))
        host.follow(UNINSTALL, "userdel")
        self.assertEqual(
            before, self.contents(host) | self.servers_contents(host)
        )

    def test_a_standalone(self):
        host = self.useFixture(guide.StandaloneHost([self.network]))
        before = self.contents(host)
        host.install()
        host.start()
        self.hold_traffic(host)

        self.back_up_and_change(host.commands(BACKUP, ">standalone.tar"))
        host.follow(BACKUP, "-xf standalone.tar")
        self.check_restored()

        for step in "disable --now", "standalone.conf --clean-up", "userdel":
            host.follow(UNINSTALL, step)
        self.assertEqual(before, self.contents(host))

    def start_a_neighbour(self, broker):
        """Give the broker another service's queues, which must stay."""
        conf = cfg.ConfigOpts()
        transport = oslo_messaging.get_rpc_transport(conf, broker.url)
        self.addCleanup(transport.cleanup)
        for name, value in servers.KOLLA_QUEUE_OPTIONS.items():
            if name != "use_queue_manager":
                conf.set_override(name, value, "oslo_messaging_rabbit")
        target = oslo_messaging.Target("neutron", "q-plugin", server="one")
        server = oslo_messaging.get_rpc_server(transport, target, [])
        server.start()
        self.addCleanup(server.wait)
        self.addCleanup(server.stop)

    def log_to_a_file(self, unit):
        """Add the guide's drop-in, which is more for the uninstall to find."""
        host = self.host
        drop_ins = host.path(f"/etc/systemd/system/{unit}.service.d")
        drop_ins.mkdir()
        text = host.commands(host.PAGE, "LogsDirectory")
        (drop_ins / "override.conf").write_text(text)
        host.run(f"systemctl daemon-reload; systemctl restart {unit}")
        host.run(f"test -s /var/log/{unit}/{unit}.log")

    def back_up_and_change(self, commands):
        """After the backup, close one binding and open another."""
        host = self.host

        def offer(port, **fields):
            return self.backends.offer(
                host, self.network, "http", port, **fields
            )

        earlier = offer(UNBOUND_PORT, signing_secret=SECRET)
        host.type(commands)
        host.api("DELETE", f"/channels/{earlier['channel_id']}?cascade=true")
        offer(LATER_PORT)
        self.await_port(UNBOUND_PORT, is_open=False)

    def check_restored(self):
        self.await_port(LATER_PORT, is_open=False)
        self.await_port(UNBOUND_PORT, is_open=True)
        seen = held_traffic.request(self.guest, UNBOUND_PORT)
        caller = signature.verify(seen, SECRET)
        self.assertEqual(self.guest.port_id, caller.port_id)
        self.check_serving()
        self.check_no_traceback()
        self.held.stop()

    def await_port(self, port, is_open):
        waiting.until(
            lambda: end_to_end.accepts(self.guest, port) == is_open,
            f"port {port} to {'open' if is_open else 'close'}",
            daemon.PATIENCE,
        )

    def contents(self, host):
        """Return a host's files, accounts, units, processes and listeners."""
        listing = host.run(
            # Less the journal, and the copies that userdel keeps.
            "find /etc /opt /var /usr/local/bin /dev/shm ! -name '*-' "
            "! -path '/var/log/journal/*' ! -path '/var/tmp/systemd-*'\n"
            "cut -d: -f1 /etc/passwd /etc/group\n"
            "systemctl list-units --all --plain --no-legend '*channel*'\n"
            "cat /proc/[0-9]*/comm | grep -E 'channel|python|haproxy' || true"
        )
        listeners = daemon.run(*self.network.site.command("ss", "-Hlntu"))
        return {*listing.splitlines(), *listeners.splitlines()}

    def servers_contents(self, host):
        """Return the databases, accounts, queues and exchanges."""
        listings = [
            host.database.execute("show databases"),
            host.database.execute("select user from mysql.user"),
            host.broker.control("list_users"),
            host.broker.control("list_queues", "name"),
            host.broker.control("list_exchanges", "name"),
        ]
        return set("\n".join(listings).splitlines())
