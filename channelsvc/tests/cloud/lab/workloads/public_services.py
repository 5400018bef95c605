"""What an operator offers over TLS: the APIs, a package index, a registry."""

import os
import pathlib
import tarfile
import zipfile

import fixtures
from testtools import content

from channelsvc.tests import certificates, daemon
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.openstack import accounts

#: Its endpoints are the cloud's own APIs, behind TLS.
REGION = "Public"
IDENTITY, COMPUTE = "identity.example.com", "compute.example.com"
CHANNEL, GLANCE = "channel.example.com", "image.example.com"
PACKAGES, REGISTRY = "pypi.example.com", "registry.example.com"
REGISTRY_PORT = 5443
AUTH_URL = f"https://{IDENTITY}/v3"
WHEEL = "sample-1.0-py3-none-any.whl"
IMAGE = "sample:1"
NAMES = IDENTITY, COMPUTE, CHANNEL, GLANCE, PACKAGES, REGISTRY

_ENDPOINTS = {
    "identity": AUTH_URL,
    "compute": f"https://{COMPUTE}/v2.1",
    "channel": f"https://{CHANNEL}",
    "image": f"https://{GLANCE}",
}
_NGINX = """
daemon off;
master_process off;
pid {directory}/nginx-own.pid;
user root;
events {{}}
http {{
    access_log off;
    client_body_temp_path {directory}/body;
    proxy_temp_path {directory}/proxy;
    fastcgi_temp_path {directory}/fastcgi;
    scgi_temp_path {directory}/scgi;
    uwsgi_temp_path {directory}/uwsgi;
    proxy_buffer_size 8k;
    proxy_set_header Host $http_host;
    proxy_set_header X-Forwarded-Proto https;
    # gunicorn believes that header only from here.
    proxy_bind 127.0.0.1;
    {servers}
}}
"""
_SERVER = """
server {{
    listen {address}:443 ssl;
    server_name {name};
    ssl_certificate {pem};
    ssl_certificate_key {pem};
    location / {{ {location} }}
}}
"""
_REGISTRY = """
version: 0.1
log: {{level: error}}
storage: {{inmemory: {{}}}}
http:
  addr: {address}:{port}
  tls: {{certificate: {pem}, key: {pem}}}
"""


class PublicServices(fixtures.Fixture):
    """nginx and a registry on the backend's address, each name with its own
    certificate. The hosts resolve those names to that address.
    """

    def _setUp(self) -> None:
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.authority = certificates.Authority()
        # A registry's clients take a directory, and look for this name.
        self.ca_file = self.directory / "trust/ca.crt"
        self.ca_file.parent.mkdir()
        self.ca_file.write_text(self.authority.certificate)
        # /etc is the cloud's own copy.
        hosts = pathlib.Path("/etc/hosts")
        self.addCleanup(hosts.write_text, hosts.read_text())
        with hosts.open("a") as file:
            file.write(f"{layout.BACKEND_ADDRESS} {' '.join(NAMES)}\n")
        self._start_nginx()
        self._start_registry()
        self.wheel = self._write_wheel()
        self.layer = self._push_image()
        self._add_region()

    def _pem(self, name: str) -> pathlib.Path:
        identity, path = self.authority.issue(name), self.directory / name
        path.write_text(identity.certificate + identity.key)
        return path

    def _start(self, port: int, *command: str | pathlib.Path) -> None:
        process = daemon.Daemon(
            f"public-{command[0]}",
            command,
            layout.LOG,
            ready=lambda: daemon.listening(layout.BACKEND_ADDRESS, port),
        )
        process.log.unlink(missing_ok=True)
        self.addCleanup(process.kill)
        tail = content.Content(
            content.UTF8_TEXT, lambda: [process.log_tail(25).encode()]
        )
        self.addDetail(process.name, tail)
        process.start()

    def _start_nginx(self) -> None:
        locations = {
            IDENTITY: f"proxy_pass http://{layout.CONTROLLER_ADDRESS}:5000;",
            COMPUTE: f"proxy_pass http://{layout.CONTROLLER_ADDRESS}:8774;",
            CHANNEL: f"proxy_pass http://{layout.CONTROLLER_ADDRESS}:9797;",
            GLANCE: f"proxy_pass http://{layout.CONTROLLER_ADDRESS}:9292;",
            PACKAGES: f"root {self.directory}/index; autoindex on;",
        }
        servers = "".join(
            _SERVER.format(
                address=layout.BACKEND_ADDRESS,
                name=name,
                pem=self._pem(name),
                location=location,
            )
            for name, location in locations.items()
        )
        config = self.directory / "nginx.conf"
        config.write_text(
            _NGINX.format(directory=self.directory, servers=servers)
        )
        self._start(443, "nginx", "-e", "stderr", "-c", config)

    def _start_registry(self) -> None:
        config = self.directory / "registry.yml"
        config.write_text(
            _REGISTRY.format(
                address=layout.BACKEND_ADDRESS,
                port=REGISTRY_PORT,
                pem=self._pem(REGISTRY),
            )
        )
        self._start(REGISTRY_PORT, "docker-registry", "serve", config)

    def _write_wheel(self) -> bytes:
        path = self.directory / "index/simple/sample" / WHEEL
        path.parent.mkdir(parents=True)
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr("sample.bin", os.urandom(2**20))
            for name, text in (
                (
                    "METADATA",
                    "Metadata-Version: 2.1\nName: sample\nVersion: 1.0",
                ),
                ("WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any"),
            ):
                wheel.writestr(f"sample-1.0.dist-info/{name}", f"{text}\n")
        return path.read_bytes()

    def _push_image(self) -> bytes:
        layer = self.directory / "layer.tar.gz"
        with tarfile.open(layer, "w:gz") as archive:
            archive.add(self.directory / "index", "srv")
        daemon.run(
            *("skopeo", "--insecure-policy", "copy"),
            f"--dest-cert-dir={self.ca_file.parent}",
            f"tarball:{layer}",
            f"docker://{REGISTRY}:{REGISTRY_PORT}/{IMAGE}",
        )
        return layer.read_bytes()

    def _add_region(self) -> None:
        # The users name no region, so their tokens must not list this one.
        for name in "admin", *accounts.TENANTS:
            accounts.user(name).session.get_token()
        keystone = accounts.user("admin").identity
        keystone.create("region", id=REGION)
        self.addCleanup(keystone.delete, f"/regions/{REGION}")
        for kind, url in _ENDPOINTS.items():
            (service,) = keystone.get(f"/services?type={kind}")
            endpoint = keystone.create(
                "endpoint",
                service_id=service["id"],
                interface="public",
                url=url,
                region_id=REGION,
            )
            self.addCleanup(keystone.delete, f"/endpoints/{endpoint['id']}")
