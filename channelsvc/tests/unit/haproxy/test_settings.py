"""What an http channel's settings may hold."""

import pydantic

from channelsvc.model import errors
from channelsvc.model.intent import http, tls
from channelsvc.tests import base, certificates


class HeadersTest(base.TestCase):
    def refusal(self, headers):
        return str(
            self.assertRaises(
                pydantic.ValidationError, http.HttpSettings, headers=headers
            )
        )

    def test_names_of_identity_and_framing_are_refused(self):
        for name in "x_channel.id", "X-Forwarded-For":
            self.assertIn("reserved", self.refusal({name: "x"}))
        for name in "Content_Length", "HOST":
            self.assertIn("HTTP itself", self.refusal({name: "x"}))
        self.assertIn("twice", self.refusal({"A-B": "x", "a_b": "y"}))

    def test_control_characters_are_refused(self):
        self.assertIn("U+000A", self.refusal({"A": "x\ny"}))
        self.assertIn("not an HTTP token", self.refusal({"A\n": "x"}))

    def test_total_size_counts_bytes_and_fields(self):
        for headers in (
            {f"X-{n}": "x" * 2048 for n in range(6)},
            dict.fromkeys("AB", "€" * 2048),
            {"A": "{ip}" * 200},
        ):
            self.assertIn("12288", self.refusal(headers))


class TlsTest(base.TestCase):
    def check(self, **fields):
        tls.check(http.HttpSettings(tls=http.Tls(**fields)))

    def test_each_fault_names_its_field(self):
        authority = certificates.Authority()
        client, other = authority.issue("a"), authority.issue("b")
        good = {"ca_certificate": authority.certificate, **client.as_client()}
        self.check(**good)
        junk = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"
        weak, cut = authority.issue("c", 1024), client.certificate[:99]
        error = self.assertRaises(
            errors.Invalid, self.check, **weak.as_client()
        )
        self.assertIn("client_certificate: its key is too short", str(error))
        for field, value, cause in [
            ("ca_certificate", junk, "not a list of PEM certificates"),
            ("ca_certificate", client.certificate + client.key, "its issuer"),
            ("client_certificate", junk, "not a list of PEM certificates"),
            ("client_certificate", None, "set both"),
            ("client_key", None, "set both"),
            ("client_key", junk, "not a PEM private key"),
            ("client_key", other.key, "not the key of"),
            ("client_key", weak.key, "not the key of"),
            ("client_key", junk.replace("CERTIFICATE", "PRIVATE KEY"), "PEM"),
            ("ca_certificate", f"#\r\n{cut}{other.certificate}", "at line 2"),
            ("ca_certificate", authority.certificate + junk, "damaged"),
        ]:
            error = self.assertRaises(
                errors.Invalid, self.check, **good | {field: value}
            )
            self.assertIn(field, str(error))
            self.assertIn(cause, str(error))
