"""libnfs to NFS-Ganesha."""

import hashlib
import subprocess
import sys

import yaml

from channelsvc.tests import daemon, manual
from channelsvc.tests.jobs import base

PAGE = "jobs/nfs.rst"
MEBIBYTES = 1024


def client():
    """Return a command that copies to and from what the page mounts."""
    [cloud_config] = manual.blocks(PAGE, "yaml")
    [[source, *_]] = yaml.safe_load(cloud_config)["mounts"]
    return [
        *(sys.executable, "-I", str(base.SOURCE / "nfs_client.py")),
        str(base.CACHE / "libnfs/lib/libnfs.so"),
        f"nfs://{source.replace(':', '')}/file?version=4",
        str(MEBIBYTES),
    ]


class NfsTest(base.JobTestCase):
    def start_server(self):
        (self.directory / "share").mkdir()
        config = self.configure("ganesha.conf")
        self.serve(
            "ganesha",
            2049,
            *("ganesha.nfsd", "-F", "-L", "STDOUT", "-f", config),
            *("-p", self.directory / "ganesha-own.pid"),
        ).wait()

    def assert_cannot_mount(self, guest):
        self.assertIn("mount failed", self.attempt(guest, *client()).stderr)

    def upgrade_relay(self):
        old = self.replace_relay()
        self.await_true(lambda: not daemon.start_time(old), "the old to exit")

    def peers(self):
        """Return where each of the server's connections comes from."""
        lines = daemon.run("ss", "-Htn", "state", "established", "sport 2049")
        return [line.split()[-1] for line in lines.splitlines()]

    def test_a_gibibyte_goes_each_way_across_relay_upgrades(self):
        self.start_server()
        self.assert_cannot_mount(self.alice)
        self.follow(
            PAGE,
            {"nfs-alice.example.com": "127.0.0.1", "blue": self.blue.name},
        )
        self.assert_cannot_mount(self.bob)

        copy = subprocess.Popen(
            self.alice.command(*client()),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.addCleanup(copy.communicate)
        self.addCleanup(copy.kill)
        checksums, peers = [], []
        for direction in "writing", "reading":
            self.assertEqual(direction, copy.stdout.readline().strip())
            peers += self.peers()
            self.upgrade_relay()
            peers += self.peers()
            print(file=copy.stdin, flush=True)
            checksums.append(copy.stdout.readline().strip())

        with (self.directory / "share/file").open("rb") as file:
            stored = hashlib.file_digest(file, "sha256").hexdigest()
            self.assertEqual([stored, stored], checksums)
            self.assertEqual(MEBIBYTES << 20, file.tell())
        self.assertEqual(0, copy.wait(base.PATIENCE))
        self.assertEqual([peers[0]] * 4, peers)
