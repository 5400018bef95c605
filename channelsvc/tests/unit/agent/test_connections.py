"""A host's list of connections, and what it makes of drained backends."""

from unittest import mock

from channelsvc.agent.backends import addresses
from channelsvc.agent.haproxy import in_flight
from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.master import Processes
from channelsvc.agent.haproxy.render import config, servers
from channelsvc.agent.monitoring.connections import ConnectionLister
from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.bridge.protocol import GuestState, State
from channelsvc.host import framing
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.wire.connections import Question
from channelsvc.model.wire.plan import HostPlan, NetworkPlan
from channelsvc.relay.api import connections as relay
from channelsvc.relay.api.client import RelayGone
from channelsvc.tests import base
from channelsvc.tests.unit.agent import samples

DNS = {"lic1": ("192.0.2.1",), "gone": ()}
DRAINED = [Backend(host="lic1", drain=True), Backend(host="192.0.2.2")]
QUESTION = Question(channel_id=samples.CHANNEL, limit=10)


class ListerTest(base.TestCase):
    def lister(self, plan):
        self.relay = mock.Mock(return_value=relay.Connections())
        self.master, self.bridge = mock.Mock(), mock.Mock(return_value=None)
        self.store = PlanStore(lambda *_: None)
        channels = {plan.id: addresses.resolve(plan, DNS.get)} if plan else {}
        return ConnectionLister(
            lambda: channels, self.store, self.relay, self.master, self.bridge
        )

    def test_a_relay_that_cannot_count_is_a_fault_and_not_zero(self):
        lister = self.lister(samples.channel(backends=DRAINED))
        counts = (relay.Count(relay.Server("192.0.2.1", 1688), 3),)
        self.relay.return_value = relay.Connections(counts=counts)
        self.assertEqual({samples.CHANNEL: 3}, lister.draining())
        for self.relay.side_effect, words in (
            (framing.Rejected(), "needs an upgrade"),
            (RelayGone(), "does not answer"),
        ):
            self.assertIn(words, lister.answer(QUESTION).fault)
            self.assertEqual({}, lister.draining())

    def test_the_metric_is_zero_only_for_a_backend_that_is_empty(self):
        gone = Backend(host="gone", drain=True)
        lister = self.lister(samples.channel(backends=[*DRAINED, gone]))
        lic1, kept, lost = (relay.Server(f"192.0.2.{n}") for n in (1, 2, 9))
        for counts, undrained, expected in (
            ({kept: 5}, (kept,), [0]),
            # The name has left DNS, and its connections are still open.
            ({kept: 5, lost: 2}, (kept,), [2]),
            ({}, (lic1, kept), []),
        ):
            self.relay.return_value = relay.Connections(
                counts=tuple(relay.Count(*each) for each in counts.items()),
                undrained=undrained,
            )
            self.assertEqual(expected, [*lister.draining().values()])

    def test_so_is_a_channel_that_only_the_relay_has(self):
        lister = self.lister(None)
        self.assertEqual("", lister.answer(QUESTION).fault)
        self.relay.return_value = relay.Connections(matching=1)
        self.assertIn("yet to get", lister.answer(QUESTION).fault)

    def test_so_is_a_silent_old_worker_but_not_one_that_has_ended(self):
        lister = self.lister(samples.channel(protocol="http"))
        self.master.ask = lambda pid, _: "No such proxy." if pid == 2 else ""
        both, one = (Processes(1, False, 2, x, True) for x in ((1,), ()))
        self.master.processes.side_effect = [both, both, both, one]
        self.assertIn("HAProxy", lister.answer(QUESTION).fault)
        self.assertEqual("", lister.answer(QUESTION).fault)

    def test_endless_lists_leave_haproxy_most_of_its_time(self):
        lister = self.lister(samples.channel(protocol="http"))
        now, dumps = [1000.0], []
        clock = mock.Mock(monotonic=lambda: now[0])
        self.patch(in_flight, "time", clock)
        self.master.processes.return_value = Processes(1, False, 2, (), True)
        self.master.ask.return_value = (
            "# svname,addr,scur\ns,192.0.2.1:80,1\n\n"
        )
        proxy = config.PROXY_PREFIX + samples.CHANNEL

        def lines(worker, command):
            if command != "show sess all":
                return ["key=ours x gpt0=7", "key=theirs x gpt0=8"]
            dumps.append(now[0])
            now[0] += 1
            return [
                *("0x1: [x] id=7 ", f"  backend={proxy} ", "  server=s "),
                *("0x2: [x] id=8 ", "  backend=another ", "  server=s "),
            ]

        self.master.lines = lines
        question = QUESTION.model_copy(update={"backend_port": 80})
        while now[0] < 1100:
            lister._answer(question)
            self.assertEqual(("ours",), self.relay.call_args.args[0].names)
            now[0] += 0.5
        self.assertLessEqual(len(dumps), 14)
        self.assertGreater(dumps[-1], 1085)

    def test_guests_on_serial_links_come_from_the_bridge(self):
        rpc = {"bus": "b", "exchange": "e", "topic": "t.{instance_id}"}
        plan = samples.channel(protocol="rpc", ports=[], backends=[], rpc=rpc)
        lister = self.lister(plan)
        server = samples.CHANNEL.replace("c", "d")
        binding = samples.binding(server_id=server, link="virtio_serial")
        network = NetworkPlan(
            id=server, revision=1, project_id="alice", bindings=[binding]
        )
        self.store.accept(HostPlan(networks=[network], channels=[plan]))
        self.assertIn("bridge", lister.answer(QUESTION).fault)
        guests = {
            "b1/virtio_serial/vm": GuestState(connected=True),
            "b1/queues/elsewhere": GuestState(),
            "another/unix/vm": GuestState(connected=True),
        }
        self.bridge.return_value = State(1, guests)
        [link] = lister.answer(QUESTION).connections
        self.assertEqual(
            ("virtio_serial", "alice", "vm"),
            (link.transport, link.project_id, link.instance_id),
        )


class DrainedBackendTest(base.TestCase):
    def test_a_name_that_has_left_dns_is_no_fault(self):
        for drain, faults in (True, []), (False, ["gone"]):
            plan = samples.channel(
                backends=[Backend(host="gone", drain=drain)]
            )
            self.assertEqual(
                faults, [*addresses.resolve(plan, DNS.get).errors]
            )

    def test_a_slow_look_up_of_its_successor_does_not_delay_it(self):
        before = addresses.resolve(samples.channel("lic1"), DNS.get)
        plan = samples.channel(backends=[DRAINED[0], Backend(host="slow")])
        sent = addresses.for_relay(addresses.resolve(plan, DNS.get, before))
        self.assertEqual([True], [each.drain for each in sent.backends])

    def test_haproxys_other_servers_keep_their_places_on_the_ring(self):
        def rendered(drain):
            heavy = Backend(host="lic1", weight=8, drain=drain)
            plan = samples.channel(
                protocol="http", balance="source", backends=[heavy, DRAINED[1]]
            )
            found = addresses.resolve(plan, DNS.get).addresses
            lines = servers.rules(HttpChannel(plan, found))
            return {line for line in lines if line.startswith("server ")}

        [kept] = rendered(True)
        self.assertIn("192.0.2.2", kept)
        self.assertIn(kept, rendered(False))
