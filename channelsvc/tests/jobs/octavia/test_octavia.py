"""Octavia's driver and health manager, and an amphora with no route."""

import contextlib
from http import server
import json
import os
import pathlib
import sqlite3
import subprocess
import threading

from testtools import content

from channelsvc.sandbox import backends
from channelsvc.tests import certificates, manual
from channelsvc.tests.jobs import base, machine

PAGE = "jobs/octavia.rst"
HERE = pathlib.Path(__file__).parent
VIP, VRRP_IP, VIP_MAC = "10.0.0.80", "10.0.0.81", "fa:16:3e:00:00:80"
RETRYING = "Could not connect to instance. Retrying."


class Worker:
    """A running ``worker.py``."""

    def __init__(self, test, options, environment):
        self.log = test.directory / "worker.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [
                    base.OPENSTACK / "python",
                    "-I",
                    HERE / "worker.py",
                    *options,
                ],
                env=os.environ | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        test.addCleanup(content.attach_file, test, self.log)
        test.addCleanup(self.process.communicate)
        test.addCleanup(self.process.kill)

    def begin(self, *step):
        print(json.dumps(step), file=self.process.stdin, flush=True)

    def answer(self):
        return json.loads(self.process.stdout.readline())

    def result(self):
        answer = self.answer()
        if "error" in answer:
            raise AssertionError(answer["error"])
        return answer["result"]

    def do(self, *step):
        self.begin(*step)
        return self.result()

    def error(self, *step):
        self.begin(*step)
        return self.answer().get("error", "no error")

    def retries(self):
        return self.log.read_text().count(RETRYING)


class OctaviaTest(base.JobTestCase):
    """``blue`` is lb-mgmt-net, and ``red`` is the tenant's network."""

    def setUp(self):
        super().setUp()
        host, port = self.service.proxy_address
        self.names = {
            "service": "alice",
            "lb-mgmt-net": self.blue.name,
            "192.0.2.11": "127.0.0.11",
            "192.0.2.12": "127.0.0.12",
            "SECRET": self.service.tokens["alice"],
            "proxy.example.com:9796": f"{host}:{port}",
            "api.example.com": "localhost",
        }
        self.server_ca = certificates.Authority(name="amphorae")
        self.client_ca = certificates.Authority(name="controllers")
        self.write("server_ca.pem", self.server_ca.certificate)
        self.write("client.pem", pem(self.client_ca.issue("controller")))
        [settings] = manual.blocks(PAGE, "ini")
        page = self.write("page.conf", manual.replaced(settings, self.names))
        self.options = [
            f"--config-file={path}"
            for path in (self.configure("octavia.conf"), page)
        ]
        self.environment = manual.environment(PAGE, self.names)

    def write(self, name, text):
        (self.directory / name).write_text(text)
        return str(self.directory / name)

    def boot(self, guest, agent_config):
        """Start the agent, with the files of a config drive and an image."""
        amphora = machine.Machine(guest, self.directory / "amphora")
        for path, text in {
            "/etc/octavia/amphora-agent.conf": agent_config,
            "/etc/octavia/certs/client_ca.pem": self.client_ca.certificate,
            "/etc/octavia/certs/server.pem": pem(
                self.server_ca.issue(guest.instance_id)
            ),
            "/var/lib/octavia/haproxy-default-user-group.conf": (
                "global\n    group nogroup\n"
            ),
        }.items():
            amphora.install(path, text)
        systemctl = (HERE / "systemctl.sh").read_text()
        amphora.install("/usr/local/bin/systemctl", systemctl, 0o755)
        # The image's own sets up NAT for UDP listeners.
        amphora.install(
            "/usr/local/bin/lvs-masquerade.sh", "#!/bin/sh\n", 0o755
        )
        command = amphora.command(
            "amphora-agent",
            "--config-file=/etc/octavia/amphora-agent.conf",
            capabilities=(
                *("net_admin", "net_raw", "net_bind_service"),
                *("setuid", "setgid", "sys_admin"),
            ),
        )
        for name in "amphora-agent.log", "haproxy.log":
            self.addCleanup(self.attach, amphora.directory / "log" / name)
        return self.launch(
            "amphora-agent",
            *command,
            ready=lambda: self.run_in(guest, "ss", "-Hltn", "sport = :9443"),
        )

    def attach(self, log):
        if log.exists():
            content.attach_file(self, log, f"/var/log/{log.name}")

    def query(self, statement):
        path = self.directory / "octavia.sqlite"
        with contextlib.closing(sqlite3.connect(path, 60)) as database:
            return database.execute(statement).fetchall()

    def datagrams_refused(self):
        """Count those that came to a closed port of the link-local address."""
        with self.blue.site.entered():
            text = pathlib.Path("/proc/thread-self/net/snmp").read_text()
        names, values = (
            line.split() for line in text.splitlines() if line[:4] == "Udp:"
        )
        return int(values[names.index("NoPorts")])

    def serve_another_api(self):
        """Serve HTTPS as ``localhost``, and return the port."""
        httpd = server.HTTPServer(("127.0.0.1", 0), NoContent)
        context = self.server_ca.issue("localhost").as_server()
        httpd.socket = context.wrap_socket(httpd.socket, server_side=True)
        threading.Thread(target=httpd.serve_forever).start()
        self.addCleanup(httpd.server_close)
        self.addCleanup(httpd.shutdown)
        return httpd.server_port

    def test_a_load_balancer_comes_online_with_no_management_network(self):
        worker = Worker(self, self.options, self.environment)
        # The inventory has no port for it yet.
        guest = self.blue.add_guest("10.0.0.20")
        amphora = guest.instance_id, guest.address
        with self.bob.entered():
            port = self.backend(backends.http_backend, "member", "").port
        member = self.bob.address, port
        agent_config = worker.do("create", *amphora, VIP, VRRP_IP, member)
        agent = self.boot(guest, agent_config)
        self.launch(
            "health-manager",
            *(base.OPENSTACK / "octavia-health-manager", *self.options),
            ready=lambda: base.udp_bound(5555),
            **self.environment,
        ).wait()
        agent.wait()

        # Without the channels, neither direction works.
        self.assertIn("403 Forbidden", worker.error("greet", *amphora))
        refused = self.datagrams_refused()
        self.await_true(
            lambda: self.datagrams_refused() > refused, "a lost heartbeat"
        )
        heard = "SELECT amphora_id FROM amphora_health"
        self.assertEqual([], self.query(heard))

        # With them, a new amphora is heard, and dialled until it is known.
        self.follow(PAGE, self.names)
        self.await_true(lambda: self.query(heard), "a heartbeat")
        self.assertEqual([(guest.instance_id,)], self.query(heard))
        self.red.plug(guest, VIP_MAC, "ens7")
        retries = worker.retries()
        worker.begin("configure", guest.instance_id, VIP_MAC, "10.0.0.0/24")
        self.await_true(lambda: worker.retries() > retries + 1, "two retries")
        self.publish()
        worker.result()

        status, body = self.await_true(
            lambda: self.get(self.bob, 80, host=VIP), "the listener"
        )
        self.assertEqual(
            (200, "member"), (status, json.loads(body)["backend"])
        )
        state = """
            SELECT load_balancer.operating_status, listener.operating_status,
                total_connections > 0
            FROM load_balancer, listener, listener_statistics
        """

        def reported():
            # Only one heartbeat counts each connection, and on SQLite the
            # health manager can lose its count to another of its own writes.
            self.get(self.bob, 80, host=VIP)
            return self.query(state) == [("ONLINE", "ONLINE", 1)]

        self.await_true(reported, "heartbeats to report the listener's client")

        # Each end still checks the other's certificate.
        worker.do("greet", *amphora)
        self.assertIn(
            "doesn't match",
            worker.error("greet", self.alice.instance_id, guest.address),
        )
        forged = self.write("forged.pem", pem(self.server_ca.issue("forged")))
        self.assertIn("UNKNOWN_CA", worker.error("greet", *amphora, forged))

        # Other services are reached only if no_proxy names them.
        port = self.serve_another_api()
        authority = str(self.directory / "server_ca.pem")
        self.assertEqual(
            204, worker.do("call", f"https://localhost:{port}", authority)
        )
        self.assertIn(
            "403 Forbidden",
            worker.error("call", f"https://127.0.0.1:{port}", authority),
        )


class NoContent(server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def pem(identity):
    return identity.certificate + identity.key
