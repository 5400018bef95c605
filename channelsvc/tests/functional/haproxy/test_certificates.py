"""Certificate files that the API accepts work in HAProxy and in probes."""

import pathlib
import subprocess
import textwrap

from channelsvc.agent.monitoring import backend_check
from channelsvc.model import errors
from channelsvc.model.intent import tls
from channelsvc.model.wire.probe import Attempt
from channelsvc.tests import certificates, remote_backends
from channelsvc.tests.functional.haproxy import base

NAME = "api.example"
BUNDLE = pathlib.Path("/etc/ssl/certs/ca-certificates.crt")
SPELLINGS = {
    "indented": lambda text: textwrap.indent(text, "    "),
    "pasted from a page": lambda text: textwrap.indent(text, "\u00a0\t"),
    "accented comment": lambda text: f"# F\u0151tan\u00fas\u00edt\n{text}",
    "from Windows": lambda text: "\ufeff" + text.replace("\n", " \r\n"),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "on one line": lambda text: text.replace("\n", " "),
}


class CertificatesTest(base.HAProxyTestCase):
    def setUp(self):
        super().setUp()
        self.root = certificates.Authority()

    def outcomes(self, backend, cases):
        """Return each case's HTTP status, and the step that a probe failed."""
        channels = {
            name: base.channel(
                backend,
                id=base.new_id(),
                http={"tls": fields | {"server_name": NAME}},
            )
            for name, fields in cases.items()
        }
        for channel in channels.values():
            tls.check(channel.http)
        self.serve(*channels.values())
        attempt = Attempt(**backend.address, dialled=[8080])
        target = backend_check.Target(backend.host, attempt)
        return {
            name: (
                self.ask(channel_id=channel.plan.id).status,
                backend_check.check(channel, [target])[0].failed,
            )
            for name, channel in channels.items()
        }

    def test_files_as_people_save_them(self):
        context = self.root.issue(NAME).as_server(self.root)
        ca, client = self.root.certificate, self.root.issue("client")
        plain = {"ca_certificate": ca, **client.as_client()}
        cases = {
            name: {field: spell(text) for field, text in plain.items()}
            for name, spell in SPELLINGS.items()
        }
        other = certificates.Authority(name="other").certificate
        cases |= {
            "bundle": plain | {"ca_certificate": BUNDLE.read_text() + ca},
            "joined": plain | {"ca_certificate": other.strip() + ca + ca},
            "key file with a certificate": plain
            | {"client_key": other + client.key},
        }
        self.assertEqual(
            dict.fromkeys(cases, (200, None)),
            self.outcomes(self.backend(context=context), cases),
        )

    def marked(self, certificate, option):
        return subprocess.check_output(
            ["openssl", "x509", option, "serverAuth"],
            input=certificate,
            text=True,
        )

    def test_only_what_the_file_names_is_trusted(self):
        issuer = self.root.intermediate("issuer")
        identity = issuer.issue(NAME)
        identity.certificate += issuer.certificate
        root, sibling = self.root.certificate, self.root.intermediate("other")
        trusted = {
            "root": root,
            "intermediate": issuer.certificate,
            "marked as trusted": self.marked(root, "-addtrust"),
        }
        refused = {
            "sibling": sibling.certificate,
            "same name": self.root.intermediate("issuer").certificate,
            "commented out": textwrap.indent(root, "# ") + sibling.certificate,
            "marked as rejected": self.marked(root, "-addreject"),
        }
        self.assertEqual(
            dict.fromkeys(trusted, (200, None))
            | dict.fromkeys(refused, (503, "tls")),
            self.outcomes(
                self.backend(context=identity.as_server()),
                {
                    name: {"ca_certificate": text}
                    for name, text in (trusted | refused).items()
                },
            ),
        )

    def curl_takes(self, backend, text):
        port = backend.address["port"]
        done = subprocess.run(
            [
                *("curl", "--disable", "--silent", "--noproxy", "*"),
                *(
                    "--cacert",
                    self.write_ca(text),
                    "--capath",
                    self.temp_dir(),
                ),
                *("--resolve", f"{NAME}:{port}:{backend.host}"),
                f"https://{NAME}:{port}/",
            ],
            capture_output=True,
        )
        return done.returncode == 0

    def write_ca(self, text):
        path = pathlib.Path(self.temp_dir(), "ca.pem")
        path.write_text(text)
        return path

    def remote_backend(self, identity):
        remote = self.useFixture(remote_backends.RemoteBackends())
        with remote.machine.entered():
            return self.backend(
                host=remote_backends.ADDRESS, context=identity.as_server()
            )

    def test_a_ca_file_that_holds_a_key_works_as_for_curl(self):
        identity = self.root.issue(NAME)
        backend = self.remote_backend(identity)
        ca, key = self.root.certificate, identity.key
        other = certificates.Authority(name="other").certificate
        files = {
            "key first": key + ca,
            "key last": ca + key,
            "server's whole file": identity.certificate + ca + key,
            "another CA": other + key,
        }
        self.assertEqual(
            {
                name: (200, None)
                if self.curl_takes(backend, text)
                else (503, "tls")
                for name, text in files.items()
            },
            self.outcomes(
                backend, {n: {"ca_certificate": x} for n, x in files.items()}
            ),
        )
        self.assertTrue(self.curl_takes(backend, files["key last"]))

    def test_what_only_curl_can_verify_is_refused_with_a_remedy(self):
        """If HAProxy ever serves this, the API should accept it."""
        identity = self.root.issue(NAME)
        backend = self.remote_backend(identity)
        self.assertTrue(self.curl_takes(backend, identity.certificate))
        fields = {"ca_certificate": identity.certificate, "server_name": NAME}
        channel = base.channel(backend, http={"tls": fields})
        self.serve(channel)
        self.assertEqual(503, self.ask().status)
        error = self.assertRaises(errors.Invalid, tls.check, channel.http)
        self.assertIn("add the certificate of its issuer", str(error))
        self.assertIn("CN=authority", str(error))
