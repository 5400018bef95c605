"""Throw-away certificates."""

import dataclasses
import datetime
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

PEM = serialization.Encoding.PEM


@dataclasses.dataclass
class Identity:
    certificate: str
    key: str

    def as_client(self):
        return {"client_certificate": self.certificate, "client_key": self.key}

    def as_server(self, client_authority=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(self.certificate + self.key)
            file.flush()
            context.load_cert_chain(file.name)
        if client_authority:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=client_authority.certificate)
        return context


class Authority:
    def __init__(self, days_ago=0, name="authority", parent=None):
        self._name = name
        self._age = datetime.timedelta(days_ago)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = (parent or self)._sign(
            name, self._key, x509.BasicConstraints(True, None)
        )

    def intermediate(self, name):
        return Authority(name=name, parent=self)

    def issue(self, name, key_bits=None):
        key = (
            rsa.generate_private_key(65537, key_bits)
            if key_bits
            else ec.generate_private_key(ec.SECP256R1())
        )
        names = x509.SubjectAlternativeName([x509.DNSName(name)])
        return Identity(
            self._sign(name, key, names),
            key.private_bytes(
                PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            ).decode(),
        )

    def _sign(self, name, key, extension):
        now = datetime.datetime.now(datetime.UTC) - self._age
        day = datetime.timedelta(1)
        return (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string(f"CN={self._name}"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - day)
            .not_valid_after(now + day)
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(PEM)
            .decode()
        )
