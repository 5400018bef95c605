#!/usr/bin/env python3
"""Measure what the bridge adds to a call, and what a guest adds to it.

It starts RabbitMQ and a bridge inside sealed namespaces. Run it from the
project's virtualenv, on an idle machine.
"""

import argparse
import contextlib
import multiprocessing
import os
import pathlib
import socket
import statistics
import sys
import tempfile
import threading
import time

import oslo_messaging

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parent.parent))

from channelsvc.sandbox import seal
from channelsvc.tests import servers
from channelsvc.tests.integration.guest_rpc import agent, harness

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


def time_calls(client, count, value):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        if client.call({}, "echo", value=value) != value:
            sys.exit("a call returned the wrong value")
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def measure_latency(stack, bridge, client, url, arguments):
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
    value = "x" * arguments.bytes
    rounds = [
        [
            time_calls(each, arguments.calls, value)
            for each in (direct, bridged)
        ]
        for _ in range(arguments.rounds + 1)
    ][1:]
    ratios = [through / straight for straight, through in rounds]
    straight, through = map(statistics.median, zip(*rounds, strict=True))
    print(f"A call straight over RabbitMQ: {straight:.2f} ms")
    print(f"A call over the unix socket:   {through:.2f} ms")
    print(
        f"Ratio: {statistics.median(ratios):.2f} "
        f"(rounds from {min(ratios):.2f} to {max(ratios):.2f})"
    )


def resident_megabytes(pid):
    pages = int(pathlib.Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure_memory(stack, bridge, client, count):
    """Each guest is connected and listening, and has answered a call."""
    before = resident_megabytes(bridge.process.pid)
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
    after = resident_megabytes(bridge.process.pid)
    listening = sum(
        state.listening
        for key, state in bridge.state().guests.items()
        if key in {guest.key for guest in guests}
    )
    threads = len(os.listdir(f"/proc/{bridge.process.pid}/task"))
    print(
        f"{listening} listening guests add {after - before:.1f} MB to the "
        f"bridge's {before:.1f} MB; it has {threads} threads"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--calls", type=int, default=200, help="per round")
    parser.add_argument("--bytes", type=int, default=256, help="per call")
    parser.add_argument("--guests", type=int, default=200)
    parser.add_argument("--quorum", action="store_true", help="quorum queues")
    arguments = parser.parse_args()
    seal.seal()
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(servers.RabbitMQ()).url
        url += harness.QUORUM if arguments.quorum else ""
        directory = stack.enter_context(
            tempfile.TemporaryDirectory(dir="/run")
        )
        bridge = harness.Bridge(
            directory, url, EXCHANGE, "guest_timeout = 600"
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
        measure_latency(stack, bridge, client, url, arguments)
        measure_memory(stack, bridge, client, arguments.guests)


if __name__ == "__main__":
    main()
