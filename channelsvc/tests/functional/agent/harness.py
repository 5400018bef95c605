"""A real agent, relay and HAProxy, under a conductor that tests script."""

import contextlib
import json
import os
import threading
import uuid

import oslo_messaging
from testtools import content

from channelsvc.agent.service import Agent
from channelsvc.agent.spawn import processes
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.observed import identity
from channelsvc.model.observed.network import namespace_anchor
from channelsvc.model.wire.hint import Hint, NetworkRevision
from channelsvc.model.wire.plan import (
    BindingPlan,
    ChannelPlan,
    HostPlan,
    NetworkPlan,
    PlanRequest,
)
from channelsvc.model.wire.report import Receipt, Report
from channelsvc.model.wire.tunnel import TunnelEndpoint
from channelsvc.rpc import agent, conductor, serialization, transport
from channelsvc.sandbox import backends, waiting
from channelsvc.tests import base


def new_id():
    return str(uuid.uuid4())


def callers(*guests):
    return [
        identity.Caller(
            prefix=prefix, project_id="alice", port_id=guest.port_id
        )
        for guest in guests
        for prefix in (
            f"{guest.address}/32",
            f"{identity.link_local_address(guest.mac)}/128",
        )
    ]


class Conductor:
    """Answers from dictionaries, over the real messages."""

    target = oslo_messaging.Target(version=conductor.VERSION)

    def __init__(self):
        self.tunnels = {}
        self.networks = {}
        self.channels = {}
        self.reports = {}
        #: Every state that was ever reported, however briefly.
        self.states = set()
        self.anchors = set()
        self.requests = []
        self.placed_on = None
        self.up = True
        self.rewrite = lambda text: text
        self.lock = threading.Lock()

    def get_plan(self, context, request):
        self._check_up()
        request = PlanRequest.model_validate_json(request)
        self.requests.append(request)
        with self.lock:
            networks = [
                self._for_host(network, request.host)
                for network in self.networks.values()
                if network.revision != request.known.get(network.id)
                and (
                    network.id in request.known
                    or set(network.anchors) & set(request.anchors)
                )
            ]
            answer = HostPlan(
                networks=networks,
                channels=list(self.channels.values()),
                refreshed=request.refresh,
            )
        return self.rewrite(serialization.dump(answer))

    def report(self, context, report, sequence):
        self._check_up()
        report = Report.model_validate_json(report)
        reports, anchors = dict(self.reports), set(self.anchors)
        if report.full:
            reports, anchors = {}, set()
        for binding_id in report.dropped_bindings:
            reports.pop(binding_id, None)
        self.states.update(each.state for each in report.bindings)
        self.reports = reports | {each.id: each for each in report.bindings}
        self.anchors = (anchors | {*report.anchors}) - {*report.lost_anchors}
        return serialization.dump(Receipt())

    def report_usage(self, context, report):
        self._check_up()

    def register_tunnel(self, context, host, endpoint):
        self._check_up()
        self.tunnels[host] = endpoint and serialization.load(
            TunnelEndpoint, endpoint
        )
        return True

    def _for_host(self, network, host):
        bindings = [
            each
            for each in network.bindings
            if not each.port or host == self.placed_on
        ]
        return network.model_copy(update={"bindings": bindings})

    def _check_up(self):
        if not self.up:
            try:
                raise OSError("the database is down")
            except OSError:
                raise oslo_messaging.ExpectedException from None


class AgentTestCase(base.SealedTestCase):
    OPTIONS = {}

    def setUp(self):
        super().setUp()
        self.conf = self.agent_conf("node1")
        self.transport = transport.connect(self.conf)
        self.conductor = Conductor()
        server = transport.server(
            self.transport, conductor.TOPIC, "controller", self.conductor
        )
        server.start()
        self.addCleanup(server.wait)
        self.addCleanup(server.stop)
        self.hints = agent.AgentClient(self.transport)

    def agent_conf(self, host):
        options = {"spawn": True, "report_interval": 1, **self.OPTIONS}
        conf = self.make_conf(agent=options, DEFAULT={"host": host})
        transport.connect(conf)  # Registers the option.
        conf.set_override("transport_url", "kombu+memory:///")
        self.addCleanup(self._end_data_plane, conf.state_path)
        return conf

    def _end_data_plane(self, state_path):
        for name in processes.stop_spawned(state_path):
            text = processes.Process(state_path, name).log.read_text()
            self.addDetail(f"{name} log", content.text_content(text))
        self.assertNotIn("Traceback", self.log.output)

    def start_agent(self, conf=None):
        self.agent = Agent(conf or self.conf, self.transport)
        self.agent.start()
        self.addCleanup(self.agent.stop)
        return self.agent

    def process(self, name):
        return processes.Process(self.conf.state_path, name)

    def channel(self, protocol="tcp", port=1688, host="127.0.0.1", **fields):
        """Offer a channel to a backend that answers with the caller."""
        backend = getattr(backends, f"{protocol}_backend")("backend")
        self.addCleanup(backend.stop)
        channel = ChannelPlan(
            id=new_id(),
            revision=1,
            protocol=protocol,
            ports=[port],
            backends=[Backend(host=host, port=backend.port)],
            proxy_protocol=protocol != "http",
            **fields,
        )
        self.conductor.channels[channel.id] = channel
        return channel

    def describe(self, network, anchors=None, hint=True, **fields):
        """Tell the conductor of a network as it is now."""
        before = self.conductor.networks.get(network.id) or NetworkPlan(
            id=network.id,
            revision=0,
            anchors=anchors or [namespace_anchor(network.site.name)],
            cidrs=[str(network.subnet)],
        )
        plan = self.conductor.networks[network.id] = before.model_copy(
            update={
                "revision": before.revision + 1,
                "callers": callers(*network.guests),
                **fields,
            }
        )
        if hint:
            change = NetworkRevision(
                network_id=plan.id,
                revision=plan.revision,
                anchors=plan.anchors,
            )
            self.hints.notify(Hint(changes=[change]))
        return plan

    def bind(self, channel, network, state="serving", **fields):
        binding = BindingPlan(
            id=new_id(), revision=1, channel_id=channel.id, **fields
        )
        with self.conductor.lock:
            bindings = self.describe(network, hint=False).bindings
            self.describe(network, bindings=[*bindings, binding])
        if state:
            self.await_state(binding, state)
        return binding

    def unbind(self, binding, network):
        bindings = self.conductor.networks[network.id].bindings
        self.describe(network, bindings=[b for b in bindings if b != binding])

    def await_report(self, binding, condition, what):
        def reached():
            report = self.conductor.reports.get(binding.id)
            return report if report and condition(report) else None

        try:
            return waiting.until(reached, what, 60)
        except TimeoutError:
            self.fail(
                f"Never {what}: {self.conductor.reports.get(binding.id)}"
            )

    def await_state(self, binding, state="serving"):
        return self.await_report(binding, lambda r: r.state == state, state)

    def await_unreported(self, binding):
        waiting.until(
            lambda: binding.id not in self.conductor.reports, "no report"
        )

    def connect(self, guest, port=1688, **options):
        connection = guest.connect(port, **options)
        self.addCleanup(connection.close)
        return connection

    def ask(self, connection):
        """Return the port as which the backend knows the caller."""
        connection.sendall(b"hello\n")
        if not (answer := connection.recv(4096)):
            raise ConnectionResetError
        return json.loads(answer)["port_id"]

    def assert_served(self, guest, port=1688, **options):
        with guest.connect(port, **options) as connection:
            self.assertEqual(guest.port_id, self.ask(connection))

    def await_served(self, guest, port=1688, **options):
        def served():
            self.assert_served(guest, port, timeout=1, **options)
            return True

        waiting.until(served, f"port {port} to be served", 60)

    def await_refused(self, guest, port=1688, **options):
        def refused():
            try:
                guest.connect(port, **options).close()
            except ConnectionRefusedError:
                return True

        waiting.until(refused, f"port {port} to close")

    def get(self, guest, port=8082):
        with contextlib.closing(guest.http(port)) as connection:
            connection.request("GET", "/")
            return connection.getresponse().status

    def saved_plan(self):
        return os.path.join(self.conf.state_path, "agent", "plan.jsonl")

    def await_saved(self, text):
        def saved():
            with open(self.saved_plan()) as file:
                return text in file.read()

        waiting.until(saved, "the saved plan")
