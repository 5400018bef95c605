"""The check of X-Channel-Signature that backends use."""

import hmac

import testtools

from channelclient import signature

NOW = 1_700_000_000
CALLER = signature.Caller("c", "n", "alice", None, "i", "10.0.0.10")


def signed(secret="new", when=NOW):
    text = f"{when}|c|n|alice||i|10.0.0.10".encode()
    digest = hmac.new(secret.encode(), text, "sha256").hexdigest()
    return {
        "X-Channel-Id": "c",
        "x-channel-network-id": "n",
        "X-CHANNEL-PROJECT-ID": "alice",
        "X-Channel-Instance-Id": "i",
        "X-Forwarded-For": "10.0.0.10",
        "X-Channel-Signature": f"t={when},v1={digest}",
    }


def verify(headers):
    return signature.verify(headers, ["old", "new"], clock=lambda: NOW)


class VerifyTest(testtools.TestCase):
    def assert_invalid(self, headers, cause):
        error = self.assertRaises(signature.InvalidSignature, verify, headers)
        self.assertIn(cause, str(error))

    def test_either_secret_of_a_rotation_passes(self):
        self.assertEqual(CALLER, verify(signed("old")))
        self.assertEqual(CALLER, verify(signed("new")))
        self.assert_invalid(signed("older"), "does not match")

    def test_one_secret_is_not_taken_letter_by_letter(self):
        self.assertRaises(
            signature.InvalidSignature,
            signature.verify,
            signed("n"),
            "new",
            clock=lambda: NOW,
        )

    def test_changing_adding_or_dropping_a_field_fails(self):
        for name in [*signed()][:-1]:
            for value in "other", "", "\ud800":
                self.assert_invalid(signed() | {name: value}, "does not match")
        self.assert_invalid(
            signed() | {"X-Channel-Port-Id": "p"}, "does not match"
        )

    def test_time_must_be_near(self):
        for offset in -300, 300:
            self.assertEqual(CALLER, verify(signed(when=NOW + offset)))
        for offset in -301, 301:
            self.assert_invalid(signed(when=NOW + offset), "301 s")

    def test_malformed_header(self):
        self.assert_invalid({}, "has no X-Channel-Signature")
        for value in "", "t=1", "t=x,v1=0", "t=1,v1=\u00e9", "t=" + "9" * 5000:
            self.assert_invalid({"X-Channel-Signature": value}, "is not t=")

    def test_later_proxy_may_append_its_peer(self):
        headers = signed() | {"X-Forwarded-For": "10.0.0.10, 192.0.2.1"}
        self.assertEqual(CALLER, verify(headers))


class MiddlewareTest(testtools.TestCase):
    def call(self, headers):
        """Return the status, and the callers that the application saw."""
        statuses, callers = [], []

        def application(environ, start_response):
            callers.append(environ["channel.caller"])
            start_response("200 OK", [])
            return []

        environ = {
            "HTTP_" + name.upper().replace("-", "_"): value
            for name, value in headers.items()
        }
        signature.SignatureMiddleware(
            application, ["old", "new"], clock=lambda: NOW
        )(environ, lambda status, _: statuses.append(status))
        return *statuses, callers

    def test_application_gets_the_caller(self):
        self.assertEqual(("200 OK", [CALLER]), self.call(signed("old")))

    def test_unproved_request_never_reaches_the_application(self):
        for headers in {}, signed("guess"):
            self.assertEqual(("403 Forbidden", []), self.call(headers))

    def test_empty_secret_fails_at_start(self):
        for secrets in "", [], ["new", ""]:
            self.assertRaises(
                ValueError, signature.SignatureMiddleware, print, secrets
            )
