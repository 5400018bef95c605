"""logger to rsyslog."""

from channelsvc.tests.jobs import base


class SyslogTest(base.JobTestCase):
    def test_messages_arrive_over_tcp_and_udp(self):
        config = self.configure("rsyslog.conf")
        server = self.serve(
            "rsyslog", 514, "rsyslogd", "-niNONE", "-f", config
        )
        self.bind(self.offer("syslog"), self.blue)
        server.wait()
        self.await_true(lambda: base.udp_bound(514), "rsyslog's UDP socket")
        # Larger than the network's MTU, so the datagram is fragmented.
        long = "0123456789" * 400
        logger = f"logger -n {base.HOST} -P 514 --size 8192 -t job".split()

        self.run_in(self.alice, *logger, "--udp", "by datagram")
        self.run_in(self.alice, *logger, "--udp", long)
        self.run_in(self.alice, *logger, "--tcp", "by line")
        self.run_in(self.alice, *logger, "--tcp", "--octet-count", long)

        messages = self.directory / "messages"
        self.await_true(
            lambda: messages.read_text().count("\n") >= 4, "four messages"
        )
        self.assertCountEqual(
            [
                "imudp job by datagram",
                f"imudp job {long}",
                "imtcp job by line",
                f"imtcp job {long}",
            ],
            messages.read_text().splitlines(),
        )
