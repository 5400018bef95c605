"""What the bridge adds to a call, and what a guest adds to the bridge."""

import contextlib
import functools
import multiprocessing
import socket
import statistics
import threading
import time

import oslo_messaging
import psutil

from channelsvc.tests import servers
from channelsvc.tests.bench import figures
from channelsvc.tests.bench.figures import OURS, Figure
from channelsvc.tests.integration.guest_rpc import agent, harness

PAYLOAD = "x" * 256
EXCHANGE, TOPIC = "benchmark", "agent"


def serve(url, server):
    target = oslo_messaging.Target(EXCHANGE, TOPIC, server=server)
    agent.Agent(url, target, workers=None)
    threading.Event().wait()


def start_server(stack, url, server):
    process = multiprocessing.get_context("spawn").Process(
        target=serve, args=(url, server)
    )
    process.start()
    stack.callback(process.kill)


def time_calls(client, count):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        if client.call({}, "echo", value=PAYLOAD) != PAYLOAD:
            raise RuntimeError("a call returned the wrong value")
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def measure_latency(stack, bridge, client, url, effort):
    guest = harness.make_guest(EXCHANGE, TOPIC)
    bridge.serve(guest)
    start_server(stack, bridge.url(guest), "guest")
    start_server(stack, url, "direct")
    direct = client.prepare(server="direct")
    bridged = client.prepare(server=guest.instance_id)

    def answers():
        # Until the server has declared its queue, a call goes nowhere.
        with contextlib.suppress(oslo_messaging.MessagingTimeout):
            return direct.prepare(timeout=1).call({}, "echo", value=True)

    harness.until(answers, "the direct server")
    calls = effort.size(200, 5)
    contenders = {
        OURS: functools.partial(time_calls, bridged, calls),
        "straight over RabbitMQ": functools.partial(time_calls, direct, calls),
    }
    figures.interleave(contenders, 1)  # To warm up.
    samples = figures.interleave(contenders, 3 * effort.rounds)
    return Figure("A call over the unix socket", "ms", samples)


def measure_memory(stack, bridge, client, count):
    """Each guest is connected and listening, and has answered a call."""
    process = psutil.Process(bridge.process.pid)
    before = process.memory_info().rss / 1e6
    guests = [harness.make_guest(EXCHANGE, TOPIC) for _ in range(count)]
    bridge.serve(*guests)
    for guest in guests:
        sock = stack.enter_context(socket.socket(socket.AF_UNIX))
        sock.connect(str(bridge.path(guest)))
        raw = harness.RawGuest(sock).greet()
        answering = threading.Thread(
            target=lambda raw=raw: raw.send("reply", id=raw.take()["id"])
        )
        answering.start()
        client.prepare(server=guest.instance_id).call({}, "echo")
        answering.join()
    after = process.memory_info().rss / 1e6
    return Figure(
        f"The bridge's memory with {count} more listening guests",
        "MB",
        {OURS: [after], "without them": [before]},
    )


def measure(effort):
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(servers.RabbitMQ()).url
        bridge = harness.Bridge(
            effort.directory, url, EXCHANGE, "guest_timeout = 600"
        )
        stack.callback(bridge.process.stop)
        bridge.start()
        transport = oslo_messaging.get_rpc_transport(
            agent.configuration(), url
        )
        stack.callback(transport.cleanup)
        client = oslo_messaging.get_rpc_client(
            transport, oslo_messaging.Target(EXCHANGE, TOPIC)
        )
        client.cast({}, "note")  # Makes the exchange that the bridge awaits.
        yield measure_latency(stack, bridge, client, url, effort)
        yield measure_memory(stack, bridge, client, effort.size(200, 3))
