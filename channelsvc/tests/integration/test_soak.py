"""Changes, crashes and upgrades under load lose nothing and leak nothing."""

from concurrent import futures
import itertools
import json
import random
import socket
import socketserver
import threading

import psutil

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import daemon, end_to_end

CHANGES = 1000
ROUNDS = 10
WEB, STREAM, FLOW = 8082, 2049, 8125
# Pools and allocators keep a little of what a busy spell made them take.
SLACK = {
    ("service", "descriptors"): 10,
    ("service", "memory"): 24 * 2**20,
    ("relay", "memory"): 8 * 2**20,
    ("haproxy", "memory"): 8 * 2**20,
}


def _runs(process):
    """Tell whether a process lives. Its pid may be another's by now."""
    pid, began = process
    return began is not None and daemon.start_time(pid) == began


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 18):
            self.request.sendall(data)


class Load:
    """One guest's traffic. Each method returns how much it carried."""

    def __init__(self, guest, project_id, stopping):
        self.guest = guest
        self.project_id = project_id
        self.stopping = stopping

    def turns(self):
        for turn in range(1, 1_000_000):
            yield turn
            if self.stopping.wait(0.02):
                return

    def requests(self):
        """Keep a connection alive until told to close it; never retry."""
        connection = self.guest.http(WEB, timeout=60)
        for turn in self.turns():
            connection.request("GET", "/")
            response = connection.getresponse()
            body = response.read()
            assert response.status == 200, (response.status, body)
            assert json.loads(body)["x-channel-project-id"] == self.project_id
            if response.will_close or turn % 10 == 0:
                connection.close()
                connection = self.guest.http(WEB, timeout=60)
        connection.close()
        return turn

    def stream(self):
        """Compare every byte, with unread ones always in flight."""
        chance = random.Random(self.project_id)
        with (
            self.guest.connect(STREAM, timeout=60) as connection,
            connection.makefile("rb") as echoes,
        ):
            ahead = b""
            for turn in self.turns():
                data = chance.randbytes(chance.choice([1, 1000, 100_000]))
                connection.sendall(data)
                assert echoes.read(len(ahead)) == ahead, f"turn {turn}"
                ahead = data
            connection.shutdown(socket.SHUT_WR)
            assert echoes.read() == ahead
        return turn

    def datagrams(self):
        with self.guest.connect(FLOW, kind=socket.SOCK_DGRAM) as flow:
            for turn in self.turns():
                flow.send(b"%d" % turn)
                assert json.loads(flow.recv(2000))["said"] == str(turn)
        return turn


class SoakTest(end_to_end.EndToEndTestCase):
    TIMEOUT = 900

    def test_changes_agent_kills_and_relay_upgrades(self):
        self.chance = random.Random(5)
        self.web = self.web_channel()
        self.stream = self.channel(
            "tcp", STREAM, self.backend(backends.Backend, "echo", Echo)
        )
        self.flow = self.channel(
            "udp",
            FLOW,
            self.backend(backends.udp_backend),
            proxy_protocol=True,
            idle_timeout=5,
        )
        self.spare_ports = {
            self.web["id"]: self.backend(backends.http_backend).port,
            self.stream["id"]: self.backend(backends.Backend, "2", Echo).port,
            self.flow["id"]: self.backend(backends.udp_backend).port,
        }
        loaded = [
            self.bind(channel, network)
            for channel in (self.web, self.stream, self.flow)
            for network in self.networks
        ]
        self.extras = [self.web_channel(9001), self.line_channel(9002)]
        self.extra_bindings = {}
        self.retired = []
        baseline = self.footprint()

        stopping = threading.Event()
        with futures.ThreadPoolExecutor(6) as pool:
            loads = [
                pool.submit(work)
                for load in (
                    Load(self.alice, "alice", stopping),
                    Load(self.bob, "bob", stopping),
                )
                for work in (load.requests, load.stream, load.datagrams)
            ]
            try:
                for _ in range(ROUNDS):
                    self.one_round()
                    for ended in (load for load in loads if load.done()):
                        ended.result()
            finally:
                stopping.set()
            self.assertGreater(min(load.result() for load in loads), ROUNDS)

        for binding in self.extra_bindings.values():
            self.unbind(binding)
        self.edit(self.stream, ports=[STREAM])
        for binding in loaded:
            self.await_status(binding)
        self.await_footprint(baseline)
        self.assertEqual([], list(filter(_runs, self.retired)))

    def one_round(self):
        for number in range(CHANGES // ROUNDS):
            # Early, since a restart would hide what the round had leaked.
            if number == 5:
                self.service.kill()
                self.service.start()
            if number == 15:
                self.upgrade_relay()
            self.chance.choice(
                [self.move_backend, self.toggle_binding, self.retune]
            )()

    def move_backend(self):
        channel = self.chance.choice([self.web, self.stream, self.flow])
        ports = [
            channel["backends"][0]["port"],
            self.spare_ports[channel["id"]],
        ]
        chosen = self.chance.sample(ports, self.chance.randint(1, 2))
        self.edit(
            channel,
            backends=[{"host": "127.0.0.1", "port": p} for p in chosen],
        )

    def toggle_binding(self):
        channel, network = self.chance.choice(
            list(itertools.product(self.extras, self.networks))
        )
        key = channel["id"], network.id
        if key in self.extra_bindings:
            self.unbind(self.extra_bindings.pop(key))
        else:
            wanted = {"channel_id": channel["id"], "network_id": network.id}
            made = self.api("POST", "/bindings", {"binding": wanted})
            self.extra_bindings[key] = made["binding"]

    def retune(self):
        number = self.chance.randint(3000, 3100)
        channel, fields = self.chance.choice(
            [
                (self.stream, {"ports": [STREAM, number]}),
                (self.stream, {"limits": {"connections_per_guest": number}}),
                (self.web, {"http": {"headers": {"X-Turn": str(number)}}}),
                (self.extras[0], {"enabled": number % 2 == 0}),
            ]
        )
        self.edit(channel, **fields)

    def upgrade_relay(self):
        old = self.pid_of("relay")
        pids = old, *(each.pid for each in psutil.Process(old).children())
        leaving = [(pid, daemon.start_time(pid)) for pid in pids]
        self.replace_relay()
        self.retired += leaving

    def footprint(self):
        """Measure the service, the relay and HAProxy, each on its own."""
        families = {"service": [psutil.Process(self.service.process.pid)]}
        for part in ("relay", "haproxy"):
            master = psutil.Process(self.pid_of(part))
            families[part] = [master, *master.children()]
        figures = {}
        for part, family in families.items():
            figures[part, "processes"] = len(family)
            figures[part, "descriptors"] = sum(p.num_fds() for p in family)
            figures[part, "memory"] = sum(p.memory_info().rss for p in family)
        return figures

    def await_footprint(self, baseline):
        now = {}

        def settled():
            try:
                now.update(self.footprint())
            except psutil.NoSuchProcess:
                return False
            return all(
                now[key] <= baseline[key] + SLACK.get(key, 0) for key in now
            )

        try:
            waiting.until(settled, "the baseline", timeout=60)
        except TimeoutError:
            self.fail(f"The baseline was {baseline}, and now it is {now}")
