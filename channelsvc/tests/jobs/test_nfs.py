"""libnfs to NFS-Ganesha."""

import os

from channelsvc.tests.jobs import base


def url(path=""):
    return f"nfs://{base.HOST}/share{path}?version=4"


class NfsTest(base.JobTestCase):
    def test_a_file_is_written_listed_and_read_back(self):
        config = self.configure("ganesha.conf")
        server = self.serve(
            "ganesha",
            2049,
            *("ganesha.nfsd", "-F", "-L", "STDOUT", "-f", config),
            *("-p", self.directory / "ganesha-own.pid"),
        )
        self.bind(self.offer("nfs"), self.blue)
        server.wait()
        # libnfs 4.0 fails to write 5 kB over NFSv4, with no channel too.
        data = os.urandom(3000)
        copy = self.directory / "copy"

        self.run_in(self.alice, "nfs-cp", self.write_file(data), url("/file"))
        listing = self.run_in(self.alice, "nfs-ls", url())
        self.run_in(self.alice, "nfs-cp", url("/file"), copy)

        self.assertEqual([str(len(data)), "file"], listing.split()[-2:])
        self.assertEqual(data, copy.read_bytes())
