"""The keys with which hosts will end guests' TLS."""

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from channelsvc.model import errors
from channelsvc.model.intent import http, tls
from channelsvc.tests import base, certificates


def rsa_key(p, q, e=65537, padding=0):
    """It has the shape of a key. Finding primes would take too long."""
    public = rsa.RSAPublicNumbers(e, p * q)
    numbers = rsa.RSAPrivateNumbers(p, q, 3, 3 + padding, 3, 3, public)
    return numbers.private_key(unsafe_skip_rsa_key_validation=True)


def odd(bits):
    return 2**bits - 1


class ServerKeysTest(base.TestCase):
    def server_file(self, key):
        text = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        settings = http.HttpSettings(
            certificate=certificates.Authority().certificate,
            private_key=text.decode(),
        )
        return tls.server_file(settings)

    def test_the_usual_keys_are_taken(self):
        for key in (
            rsa_key(odd(2048), odd(2048)),
            ec.generate_private_key(ec.SECP384R1()),
            ed25519.Ed25519PrivateKey.generate(),
        ):
            self.assertIn("PRIVATE KEY", self.server_file(key))

    def test_a_key_that_makes_handshakes_slow_is_refused(self):
        for key in (
            rsa_key(odd(2052), odd(2052)),
            rsa_key(odd(2000), odd(48)),
            rsa_key(odd(1024), odd(1024), e=odd(1000)),
            rsa_key(odd(1024), odd(1024), padding=2**2000),
            ec.generate_private_key(ec.BrainpoolP512R1()),
        ):
            error = self.assertRaises(errors.Invalid, self.server_file, key)
            self.assertIn("http.private_key: would make", str(error))
