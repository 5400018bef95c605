"""Certificate files that the API accepts work in HAProxy and in probes."""

import pathlib
import subprocess
import textwrap

from channelsvc.agent.monitoring import backend_check
from channelsvc.model.intent import tls
from channelsvc.model.wire.probe import Attempt
from channelsvc.tests import certificates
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
