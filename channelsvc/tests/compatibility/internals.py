"""All that the compatibility tests use of the service's insides.

When code moves or is renamed, change this file and never the samples.
"""

import contextlib
import pathlib
import socket

from channelsvc import conf as options
from channelsvc.agent.backends import resolver
from channelsvc.agent.haproxy.statistics import Statistics
from channelsvc.agent.monitoring import metrics
from channelsvc.agent.sync import plan_file, plan_store
from channelsvc.api.server import Server
from channelsvc.bridge import protocol as bridge
from channelsvc.bridge.messages import journal
from channelsvc.bridge.messages.envelope import ReturnAddress
from channelsvc.bridge.service import Bridge
from channelsvc.conductor.service import Conductor
from channelsvc.db import migration
from channelsvc.host import codec, framing, proxy_v2
from channelsvc.model.intent import kinds
from channelsvc.model.intent.channel import ChannelSpec
from channelsvc.model.observed.traits import Traits
from channelsvc.model.wire import hint, plan, probe, report
from channelsvc.relay.api import capabilities, snapshot
from channelsvc.relay.api import messages as relay
from channelsvc.relay.worker.admission import policy as admission
from channelsvc.rpc import serialization, transport

#: The messages of each control socket.
MESSAGES = {
    "relay-control": [
        framing.Done,
        framing.RefusalReply,
        relay.AddListeners,
        relay.Counters,
        relay.GetCounters,
        relay.GetState,
        relay.ListenersAdded,
        relay.RefreshDone,
        relay.RefreshRequest,
        relay.RelayState,
        relay.RelayUpdate,
        relay.Subscribe,
        relay.Subscribed,
        relay.UpdateApplied,
    ],
    "relay-handover": [
        snapshot.HandoverComplete,
        snapshot.Sessions,
        snapshot.TakeOver,
    ],
    "bridge-control": [
        bridge.Attach,
        bridge.BridgeUpdate,
        bridge.GetState,
        bridge.State,
    ],
}
#: What travels as JSON text on the management bus, by its role there.
PAYLOADS = {
    "get_plan request": plan.PlanRequest,
    "networks_changed hint": hint.Hint,
    "probe answer": probe.Probe,
    "read_guest answer": probe.GuestPort,
    "report answer": report.Receipt,
    "report report": report.Report,
}
SERVICES = {"api": Server, "conductor": Conductor}

connect_bus = transport.connect
sync_database = migration.sync
write_payload = serialization.dump


def configuration(path):
    return options.parse(options.new(), [f"--config-file={path}"], [])


def new_bridge(conf):
    return Bridge(conf)


def write_message(message):
    """Return a message's bytes on a control socket."""
    ours, theirs = socket.socketpair()
    with ours, theirs, theirs.makefile("rb") as stream:
        framing.FramedSocket(ours, 10).send(message)
        ours.shutdown(socket.SHUT_WR)
        return stream.read()


def readers(name, wire_name):
    """Return each class of a control socket that has this wire name."""
    return [x for x in MESSAGES[name] if wire_name == x.WIRE_NAME]


def read_message(data, kind):
    """Return the message in bytes that came by a control socket."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(data)
        return framing.FramedSocket(ours, 10).receive(kind)[0]


def assumed_of_first_release(peer):
    """Return the terms that its ``relay`` or ``bridge`` is taken to know."""
    module = {"relay": capabilities, "bridge": bridge}[peer]
    path = pathlib.Path(module.__file__).with_name("first_release.txt")
    return set(path.read_text().split())


def terms_used(peer, messages):
    """Return those of a ``relay`` or ``bridge`` that some messages use."""
    known = {"relay": capabilities.OURS, "bridge": bridge.CAPABILITIES}[peer]
    return {x for each in messages for x in codec.terms_used(each)} & {*known}


def trait_anchors(network_id):
    """Return the anchors for some traits that leave a binding ACTIVE."""
    traits = Traits(segmented=True, isolated_subnet="2001:db8::/64")
    return traits.as_anchors(network_id)


def _saved_plan(state_path):
    held = plan_store.PlanStore(lambda *_: None)
    names = resolver.Resolver(30, lambda _: None)
    return plan_file.PlanFile(state_path, held, names), held, names


def save_plan(state_path, answer, addresses):
    """Save a conductor's answer, and each name's addresses, as an agent."""
    file, held, names = _saved_plan(state_path)
    held.accept(serialization.load_plan(answer))
    held.mark_fresh()
    names.remember(addresses)
    names.want("any", addresses)
    file.save()


def load_plan(state_path, host_names):
    """Return what an agent holds once it has read its saved plan."""
    file, held, names = _saved_plan(state_path)
    file.load()
    # A channel lacks the fields of other kinds, which a release had as empty.
    empty = {x: ChannelSpec.model_fields[x].default for x in kinds.FIELDS}
    return {
        "channels": {
            key: empty | each.model_dump(mode="json")
            for key, each in held.channels.items()
        },
        "networks": {
            key: each.plan.model_dump(mode="json")
            for key, each in held.networks.items()
        },
        "callers": {
            key: each.callers.decode() for key, each in held.networks.items()
        },
        "addresses": {
            name: list(names.answer(name) or ()) for name in host_names
        },
    }


def write_journal(path, begun, ended):
    """Record calls as ``[bus, queue, message id, deadline]``."""
    with contextlib.closing(journal.Journal(path)) as calls:
        for bus, queue, message_id, deadline in begun:
            caller = ReturnAddress(queue, message_id)
            calls.begin(journal.Call(bus, caller, deadline))
        for _, queue, message_id, _ in ended:
            calls.end(ReturnAddress(queue, message_id))


def read_journal(path):
    with contextlib.closing(journal.Journal(path)) as calls:
        return [
            [x.bus, x.caller.queue, x.caller.message_id, x.deadline]
            for x in calls.unfinished()
        ]


def write_proxy_header(reader, source, destination, channel, network, caller):
    """Return the relay's header for ``tcp``, ``udp`` or ``haproxy``."""
    identity = admission.Identity(*caller)
    if reader == "haproxy":
        values = proxy_v2.for_haproxy(
            "ok", channel, network, identity, "guest"
        )
    else:
        values = proxy_v2.for_backend(channel, network, identity)
    return proxy_v2.build(source, destination, reader == "udp", values)


def host_metrics(example_of):
    """Return an agent's registry, given a maker of example figures."""
    return metrics.Exporter(
        options.parse(options.new(), [], []),
        lambda: example_of(relay.Counters),
        lambda: example_of(Statistics),
        lambda: example_of(bridge.State),
    ).registry
