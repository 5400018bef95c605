"""chrony to chrony. With -x and -Q, neither touches the clock."""

import re

from channelsvc.tests.jobs import base

# As a second guard, neither is able to.
CHRONYD = (
    *("setpriv", "--bounding-set=-sys_time"),
    *(base.CACHE / "chrony/usr/sbin/chronyd", "-4", "-u", "root"),
)


class NtpTest(base.JobTestCase):
    def test_a_guest_measures_its_clock_against_the_server(self):
        config = self.configure("chrony.conf")
        server = self.launch(
            "chronyd",
            *CHRONYD,
            *("-x", "-d", "-f", config),
            ready=lambda: base.udp_bound(123),
        )
        self.bind(self.offer("ntp"), self.blue)
        server.wait()

        done = self.attempt(
            self.alice,
            *CHRONYD,
            *("-Q", "-t", base.PATIENCE),
            f"pidfile {self.directory}/client.pid",
            # Both read one clock, so only this offset can be measured.
            f"server {base.HOST} iburst minpoll -2 maxpoll -2 offset 100",
        )

        self.assertEqual(0, done.returncode, done.stderr)
        found = re.search(r"wrong by (\S+) seconds \(ignored\)", done.stderr)
        self.assertIsNotNone(found, done.stderr)
        self.assertAlmostEqual(100, float(found[1]), delta=5)
