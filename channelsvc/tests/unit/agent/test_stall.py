import signal
import subprocess

from channelsvc.host import stall
from channelsvc.sandbox import waiting
from channelsvc.tests import base


class StallTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.busy = subprocess.Popen(
            ["sh", "-c", "ulimit -t 60; while :; do :; done"]
        )
        self.addCleanup(self.busy.wait)
        self.addCleanup(self.busy.kill)

    def seconds_until_hung(self):
        wait = stall.Stall(self.busy.pid, 10)
        while not wait.is_hung(1):
            pass
        return wait.waited

    def test_one_that_wants_a_cpu_gets_far_longer_than_a_stopped_one(self):
        self.assertEqual(80, self.seconds_until_hung())
        self.busy.send_signal(signal.SIGSTOP)
        waiting.until(lambda: self.seconds_until_hung() == 10, "it to stop")

    def test_an_endless_loop_is_a_hang(self):
        self.patch(stall, "CPU_SECONDS", 0.05)
        wait = stall.Stall(self.busy.pid, 10)
        waiting.until(lambda: wait.is_hung(0), "it to use its CPU time")
