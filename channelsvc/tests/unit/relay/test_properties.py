"""Any order of writes, reads, closes, changes and upgrades loses no byte."""

import contextlib
import random
import socket

import hypothesis
from hypothesis import stateful
from hypothesis import strategies as st

from channelsvc.relay.api import messages
from channelsvc.tests import base
from channelsvc.tests.unit.relay import rig

DATA = random.Random(0).randbytes(2**22)
ENDS = st.sampled_from([0, 1])
SIZES = st.sampled_from([1, 1000, 33_000, 70_000, 400_000])


class End:
    """What one end has written and read. Both write the same long text."""

    def __init__(self, sock):
        self.socket = sock
        self.written = self.read = 0
        self.closed = self.saw_eof = False

    def write(self, size):
        if not self.closed:
            with contextlib.suppress(BlockingIOError):
                part = DATA[self.written : self.written + size]
                self.written += self.socket.send(part)

    def close(self):
        if not self.closed:
            self.socket.shutdown(socket.SHUT_WR)
            self.closed = True

    def take(self, size, peer):
        try:
            data = self.socket.recv(size)
        except BlockingIOError:
            return False
        assert data == DATA[self.read : self.read + len(data)], "corrupted"
        self.read += len(data)
        assert self.read <= peer.written, "bytes that nobody wrote"
        if not data:
            assert peer.closed and self.read == peer.written, "early EOF"
            self.saw_eof = True
        return bool(data)


class Streams(stateful.RuleBasedStateMachine):
    """The guest is end 0, and a backend or a local service is end 1."""

    @stateful.initialize(local=st.booleans())
    def connect(self, local):
        self.rig = rig.Rig(socket_buffer_kib=128)
        if local:
            server = self.rig.local_server("rpc")
            self.rig.configure(protocol="rpc")
        else:
            server = self.rig.server()
            self.rig.configure(backends=(rig.backend(server),))
        guest = self.rig.dial(self.rig.listen())
        self.free = self.rig.context.descriptors.free
        upstream = self.rig.accept(server)
        if local:
            self.rig.receive(upstream)
        self.ends = (End(guest), End(upstream))

    @stateful.rule(end=ENDS, size=SIZES)
    def write(self, end, size):
        self.ends[end].write(size)

    @stateful.rule(end=ENDS)
    def stall(self, end):
        for _ in range(3):
            self.ends[end].write(400_000)
            self.rig.spin()

    @stateful.rule(end=ENDS, size=SIZES)
    def read(self, end, size):
        self.ends[end].take(size, self.ends[1 - end])

    @stateful.rule(end=ENDS)
    def half_close(self, end):
        self.ends[end].close()

    @stateful.rule()
    def run_once(self):
        self.rig.loop.run_once(0)

    @stateful.rule(seconds=st.sampled_from([0.1, 1]))
    def wait(self, seconds):
        self.rig.wait(seconds)

    @stateful.rule(rate=st.sampled_from([None, 100_000, 10**7]))
    def pace(self, rate):
        self.rig.configure(limits=messages.Limits(None, None, None, rate))

    def teardown(self):
        if not hasattr(self, "rig"):
            return
        with self.rig:
            self.pace(None)
            for end in self.ends:
                end.close()
            self.rig.until(self.read_to_the_end)
            self.rig.wait(1)
            assert self.rig.context.descriptors.free == self.free
            assert self.rig.usage.open_connections == 0
            assert set(self.rig.usage.ended) <= {"finished"}

    def read_to_the_end(self):
        self.rig.wait(0.1)
        guest, upstream = self.ends
        while guest.take(2**20, upstream) | upstream.take(2**20, guest):
            self.rig.spin()
        return guest.saw_eof and upstream.saw_eof


class Handovers(Streams):
    """The same, with a UDP flow beside it and an upgrade at any moment."""

    def __init__(self):
        super().__init__()
        self.senders = set()

    @stateful.rule()
    def upgrade(self):
        self.rig.upgrade()

    @stateful.rule(end=ENDS)
    def upgrade_while_stalled(self, end):
        self.stall(end)
        self.upgrade()

    @stateful.precondition(lambda self: self.rig.channel.protocol != "rpc")
    @stateful.rule(turns=st.integers(0, 1))
    def upgrade_with_a_datagram_under_way(self, turns):
        if not self.senders:
            address = ("127.0.0.1", self.rig.channel.backends[0].port)
            self.server = self.rig.server(rig.UDP, address)
            port = self.rig.listen(rig.UDP)
            self.free -= 2
            self.guest = self.rig.dial(port, rig.BOB, rig.UDP)
        self.guest.send(b"question")
        for _ in range(turns):
            self.run_once()
        self.upgrade()
        self.rig.until(lambda: rig.readable(self.server))
        data, sender = self.server.recvfrom(100)
        self.senders.add(sender)
        self.server.sendto(data, sender)
        self.upgrade()
        assert self.rig.receive(self.guest) == b"question"
        assert len(self.senders) == 1, "the flow was opened again"


class PropertyTest(base.TestCase):
    def check(self, machine):
        stateful.run_state_machine_as_test(
            machine,
            settings=hypothesis.settings(
                max_examples=100,
                stateful_step_count=20,
                derandomize=True,
                database=None,
                deadline=None,
                suppress_health_check=list(hypothesis.HealthCheck),
            ),
        )
        self.assertEqual("", self.log.output)

    def test_streams(self):
        self.check(Streams)

    def test_handover(self):
        self.check(Handovers)
