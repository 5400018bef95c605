"""StatsD and Octavia's heartbeats, whose bytes must arrive unchanged."""

import hmac
import json
import os
import socket
import zlib

from channelsvc.tests.jobs import base

SEND_METRICS = f"""
import statsd
client = statsd.StatsClient("{base.HOST}")
client.incr("logins")
with client.pipeline() as batch:
    batch.gauge("queue", 7)
    batch.set("users", "alice")
statsd.TCPStatsClient("{base.HOST}").incr("orders", 2)
"""


def heartbeat(members):
    """Return compressed JSON and then its HMAC, as an amphora would send."""
    report = {os.urandom(16).hex(): "UP" for _ in range(members)}
    payload = zlib.compress(json.dumps(report).encode())
    return payload + hmac.digest(b"key", payload, "sha256").hex().encode()


class StatsdTest(base.JobTestCase):
    def test_a_clients_metrics_arrive_unchanged(self):
        datagrams = self.udp_server("127.0.0.1", 8125)
        streams = self.tcp_server("127.0.0.1", 8125)
        self.bind(self.offer("statsd"), self.blue)

        self.run_in(self.alice, base.OPENSTACK / "python", "-c", SEND_METRICS)

        self.assertEqual(b"logins:1|c", datagrams.recv(1000))
        self.assertEqual(b"queue:7|g\nusers:alice|s", datagrams.recv(1000))
        with self.accept(streams).makefile("rb") as stream:
            self.assertEqual(b"orders:2|c\n", stream.read())


class OctaviaTest(base.JobTestCase):
    def test_heartbeats_of_any_size_arrive_unchanged(self):
        datagrams = self.udp_server("127.0.0.1", 5555)
        streams = self.tcp_server("127.0.0.1", 5555)
        self.bind(self.offer("octavia-heartbeat"), self.blue)
        amphora = self.connect(self.alice, 5555, kind=socket.SOCK_DGRAM)

        for members in 1, 100, 2500:
            amphora.send(sent := heartbeat(members))
            self.assertEqual(sent, datagrams.recv(65536))

        stream = self.connect(self.alice, 5555)
        self.assert_carried(stream, self.accept(streams), heartbeat(4000))

    def test_heartbeats_leave_a_health_manager_that_has_stopped(self):
        hosts = "127.0.0.2", "127.0.0.3"
        first, second = (self.udp_server(host, 5555) for host in hosts)
        backends = [{"host": hosts[0]}, {"host": hosts[1], "backup": True}]
        self.bind(
            self.offer("octavia-heartbeat", backends=backends), self.blue
        )
        amphora = self.connect(self.alice, 5555, kind=socket.SOCK_DGRAM)
        amphora.send(sent := heartbeat(1))
        self.assertEqual(sent, first.recv(65536))

        first.close()
        amphora.send(sent := heartbeat(1))

        self.assertEqual(sent, second.recv(65536))
