"""apt to a mirror that nginx serves by name, over TLS."""

import hashlib
import os
import types

from channelsvc.tests import certificates, daemon, remote_backends
from channelsvc.tests.jobs import base

NAME = "mirror.example.com"
CONTROL = """\
Package: sample
Version: 1.0
Architecture: all
Maintainer: Nobody <nobody@example.com>
Description: A package to download
"""
FILE = "sample_1.0_all.deb"


def digest(data):
    return hashlib.sha256(data).hexdigest()


class PackageMirrorTest(base.JobTestCase):
    def make_archive(self):
        """Write a flat repository, and return its one package."""
        tree = self.directory / "tree"
        archive = self.directory / "mirror" / "archive"
        archive.mkdir(parents=True)
        (tree / "DEBIAN").mkdir(parents=True, mode=0o755)
        (tree / "DEBIAN" / "control").write_text(CONTROL)
        (tree / "payload").write_bytes(os.urandom(8 << 20))
        daemon.run("dpkg-deb", "-Znone", "--build", tree, archive / FILE)
        package = (archive / FILE).read_bytes()
        index = (
            f"{CONTROL}Filename: {FILE}\nSize: {len(package)}\n"
            f"SHA256: {digest(package)}\n"
        ).encode()
        (archive / "Packages").write_bytes(index)
        (archive / "Release").write_text(
            "Date: Sat, 01 Jan 2000 00:00:00 UTC\n"
            f"SHA256:\n {digest(index)} {len(index)} Packages\n"
        )
        return package

    def apt_get(self, *words):
        root = self.directory / "apt"
        config = self.configure("apt.conf", root)
        for path in "etc/apt", "var/lib/apt/lists", "var/cache/apt/archives":
            (root / path).mkdir(parents=True, exist_ok=True)
        (root / "status").touch()
        # The mirror redirects /debian/ to https://NAME/archive/, which only
        # works if the channel points that back at itself.
        (root / "etc/apt/sources.list").write_text(
            f"deb [trusted=yes] http://{base.HOST}:8081/debian ./\n"
        )
        environment = os.environ | {"APT_CONFIG": str(config)}
        self.run_in(self.alice, "apt-get", *words, env=environment, cwd=root)
        return root

    def test_apt_updates_and_downloads(self):
        package = self.make_archive()
        authority = certificates.Authority()
        identity = authority.issue(NAME)
        server = self.serve_nginx(
            443,
            "mirror.conf",
            certificate=self.write_file(identity.certificate),
            key=self.write_file(identity.key),
        )
        tls = {"ca_certificate": authority.certificate, "server_name": NAME}
        channel = self.offer(
            "package-mirror",
            backends=[{"host": "127.0.0.1", "port": 443}],
            http={"host": NAME, "tls": tls},
        )
        self.bind(channel, self.blue)
        server.wait()

        self.apt_get("update")
        root = self.apt_get("download", "sample")
        self.assertEqual(digest(package), digest((root / FILE).read_bytes()))

        path = f"/archive/{FILE}"
        connection = self.alice.http(8081)
        self.addCleanup(connection.close)
        connection.request("GET", path, headers={"Range": "bytes=500-599"})
        rest = connection.getresponse()
        self.assertEqual((206, package[500:600]), (rest.status, rest.read()))
        self.assertEqual(403, self.status_of(self.alice, 8081, "PUT", path))

    def test_the_redirect_for_a_folder_leads_back_to_the_channel(self):
        (self.directory / "site" / "shelf").mkdir(parents=True)
        (self.directory / "site" / "shelf" / "index.html").write_text("books")
        authority = certificates.Authority()
        identity = authority.issue(NAME)
        remote = self.useFixture(remote_backends.RemoteBackends())
        site = self.configure(
            "shelves.conf",
            certificate=self.write_file(identity.certificate),
            key=self.write_file(identity.key),
        )
        config = self.configure("nginx.conf", site=site)
        address = remote_backends.ADDRESS
        server = self.launch(
            "nginx",
            *remote.machine.command("nginx", "-e", "stderr", "-c", config),
            ready=lambda: daemon.listening(address, 8001),
        )
        tls = {"ca_certificate": authority.certificate, "server_name": NAME}
        cases = {
            8082: (8000, {}),
            8083: (8000, {"host": NAME}),
            8084: (8001, {}),
            8085: (443, {"tls": tls}),
            8086: (8443, {"tls": tls}),
        }
        for port, (backend_port, http) in cases.items():
            backend = types.SimpleNamespace(port=backend_port)
            backends = [{"host": address, "port": backend_port}]
            channel = self.channel(
                "http", port, backend, backends=backends, http=http
            )
            self.bind(channel, self.blue)
        server.wait()

        for port in cases:
            url = f"http://{base.HOST}:{port}/shelf"
            self.assertEqual(
                f"books {url}/",
                self.run_in(
                    self.alice, "curl", "-sSLw", " %{url_effective}", url
                ),
            )
