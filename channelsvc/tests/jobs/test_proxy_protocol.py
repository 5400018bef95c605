"""A backend that takes only a short PROXY header: nginx's TLS listener."""

import ssl

from channelsvc.tests import certificates, daemon, remote_backends
from channelsvc.tests.jobs import base
from channelsvc.tests.remote_backends import ADDRESS


class NginxTlsTest(base.JobTestCase):
    def test_without_the_ids_nginx_learns_the_guests_address(self):
        remote = self.useFixture(remote_backends.RemoteBackends())
        authority = certificates.Authority()
        identity = authority.issue("backend")
        pem = self.write_file(identity.certificate + identity.key)
        site = self.configure("proxied-tls.conf", address=ADDRESS, pem=pem)
        config = self.configure("nginx.conf", site=site)
        self.launch(
            "nginx",
            *remote.machine.command("nginx", "-e", "stderr", "-c", config),
            ready=lambda: daemon.listening(ADDRESS, 8443),
        ).wait()
        channel = {
            "name": "tls",
            "protocol": "tcp",
            "ports": [8443],
            "backends": [{"host": ADDRESS}],
            "visibility": "public",
            "proxy_protocol": True,
            "proxy_tlvs": False,
        }
        made = self.service.request(
            "POST", "/channels", {"channel": channel}, version="1.1"
        )
        self.assertEqual(201, made.status_code, made.text)
        self.bind(made.json()["channel"], self.blue)

        context = ssl.create_default_context(cadata=authority.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        with context.wrap_socket(
            self.connect(self.alice, 8443), server_hostname="backend"
        ) as tls:
            tls.sendall(b"GET / HTTP/1.0\r\n\r\n")
            with tls.makefile("rb") as answer:
                body = answer.read().partition(b"\r\n\r\n")[2]
        self.assertEqual(self.alice.address, body.decode())
