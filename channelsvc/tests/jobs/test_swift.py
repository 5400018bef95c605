"""python-swiftclient and curl to a Swift cluster of one disk."""

import hashlib
import os

import requests

from channelsvc.tests import daemon
from channelsvc.tests.jobs import base

STORAGE_PORTS = {"object": 6200, "container": 6201, "account": 6202}
ACCOUNT = f"http://{base.HOST}:8080/v1/AUTH_alice"
SEGMENT_BYTES = 64 << 20
#: Swift's names may hold what a proxy is tempted to tidy.
NAME = "db/a b%2F;c..d/caf\u00e9"


def etag(data):
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


class SwiftTest(base.JobTestCase):
    def start_swift(self):
        root = self.directory
        node = base.OPENSTACK / "python", "-I", base.SOURCE / "swift_node.py"
        self.configure("swift.conf")
        (root / "devices" / "disk").mkdir(parents=True)
        rings = (f"{kind}:{port}" for kind, port in STORAGE_PORTS.items())
        daemon.run(*node, root, "rings", *rings)
        servers = []
        for kind, port in (STORAGE_PORTS | {"proxy": 8080}).items():
            role = "storage" if kind in STORAGE_PORTS else kind
            config = self.configure(
                f"swift-{role}.conf",
                root / kind,
                root=root,
                kind=kind,
                port=port,
            )
            servers.append(self.serve(kind, port, *node, root, kind, config))
        return servers

    def swift(self, *words):
        # The client compares each segment's ETag with its own checksum.
        return self.run_in(
            self.alice,
            base.OPENSTACK / "swift",
            *("--os-storage-url", ACCOUNT, "--os-auth-token", "unchecked"),
            *("--retries", 0, *words),
        )

    def stream(self, path, expected_etag):
        """Upload with no length, as Trove does; return the status lines."""
        headers = self.run_in(
            self.alice,
            *("curl", "-sS", "-o", os.devnull, "-D", "-", "-T", path),
            *("--expect100-timeout", base.PATIENCE),
            *("-H", "Expect: 100-continue", "-H", f"ETag: {expected_etag}"),
            *("-H", "Transfer-Encoding: chunked", f"{ACCOUNT}/backups/stream"),
        ).splitlines()
        return [line.split()[1] for line in headers if line[:5] == "HTTP/"]

    def test_a_segmented_upload_keeps_its_etags(self):
        servers = self.start_swift()
        self.bind(self.offer("swift"), self.blue)
        backup, copy = self.directory / "backup", self.directory / "copy"
        etags = []
        with backup.open("wb") as file:
            for size in [SEGMENT_BYTES] * 4 + [12345]:
                file.write(segment := os.urandom(size))
                etags.append(etag(segment))
        for server in servers:
            server.wait()

        self.swift(
            *("upload", "--use-slo", "--segment-size", SEGMENT_BYTES),
            *("--object-name", NAME, "backups", backup),
        )
        self.swift("download", "--output", copy, "backups", NAME)

        daemon.run("cmp", backup, copy)
        whole = etag("".join(etags).encode())
        self.assertIn(f'ETag: "{whole}"', self.swift("stat", "backups", NAME))
        stored = requests.get(
            "http://127.0.0.1:8080/v1/AUTH_alice/backups/"
            + requests.utils.quote(NAME),
            {"multipart-manifest": "get"},
            timeout=base.PATIENCE,
        )
        self.assertEqual(etags, [each["hash"] for each in stored.json()])

        # On a container, since ext4 has too little room for an object's.
        items = [f"--meta=Item{n}:value" for n in range(90)]
        self.swift("post", *items, "backups")
        self.assertEqual(90, self.swift("stat", "backups").count("Meta Item"))

        data = os.urandom(8 << 20)
        path = self.write_file(data)
        self.assertEqual(["100", "201"], self.stream(path, etag(data)))
        self.assertEqual(["100", "422"], self.stream(path, etag(b"other")))
