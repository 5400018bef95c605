"""Writes from 32 projects at once, beside those of one.

The API and MariaDB are real, and a proxy between them adds 5 ms to each round
trip. Each writer binds a public channel to its own project's network and
unbinds it, over and over. No conductor runs meanwhile, and no host is told.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent import futures
import contextlib
import functools
import socket
import threading
import time
from typing import NamedTuple
import uuid

import psutil

from channelsvc.sandbox import waiting
from channelsvc.tests import api, daemon, servers
from channelsvc.tests.bench import figures
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.deployment import Deployment

DELAY = 0.005

_ALONE = "one writer"
_BESIDE_WHOLE = "beside a change of a quota each second"


class Sample(NamedTuple):
    rate: float
    #: These two are for each write.
    round_trips: float
    api_milliseconds: float


def delaying_proxy(port: int, on_request: Callable[[], None]) -> int:
    """Return a loopback port that leads to another, ``DELAY`` later."""
    listener = socket.create_server(("127.0.0.1", 0))

    async def copy(
        source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float
    ) -> None:
        with contextlib.suppress(ConnectionError):
            while data := await source.read(2**16):
                if delay:
                    on_request()
                    await asyncio.sleep(delay)
                sink.write(data)
        sink.close()

    async def relay(
        reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        answers, server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            copy(reader, server, DELAY),
            copy(answers, writer, 0),
            return_exceptions=True,
        )

    async def serve() -> None:
        server = await asyncio.start_server(relay, sock=listener)
        await server.serve_forever()

    threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
    return int(listener.getsockname()[1])


class Cloud(Deployment):
    """A running API, and a network for each of some projects."""

    def __init__(self, effort: Effort, projects: int) -> None:
        super().__init__(effort.directory)
        self._seconds = effort.size(3, 0.5)
        self._round_trips = 0
        self.networks = [api.new_id() for _ in range(projects)]
        self.write_inventory(
            {
                "id": x,
                "name": x,
                "namespace": x,
                # Random, as Keystone's are, so that two may share a lock.
                "project_id": uuid.uuid4().hex,
            }
            for x in self.networks
        )
        self._sql = sql = servers.MariaDB(directory=effort.directory / "sql")
        sql.prepare()
        sql.start()
        url = sql.create_database("channelsvc").replace(
            f":{sql.port}/", f":{delaying_proxy(sql.port, self._count)}/"
        )
        self.configure(
            "[DEFAULT]\ntransport_url = kombu+memory:///",
            f"[api]\nthreads = {projects + 1}",
            f"[database]\nconnection = {url}\nmax_pool_size = {projects + 2}",
        )
        self.sync_database()
        conductor = self.program("conductor")
        conductor.launch()
        server = self.program("api", ready=self.answers)
        server.start()
        self._api = psutil.Process(server.pid)
        waiting.until(
            lambda: len(self.call("GET", "/networks")["networks"]) == projects,
            "the networks",
            daemon.PATIENCE,
        )
        conductor.kill()
        body = api.channel_body(visibility="public")
        self._channel = self.call("POST", "/channels", **body)["channel"]["id"]

    def _count(self) -> None:
        self._round_trips += 1

    def _cpu(self) -> float:
        return float(sum(self._api.cpu_times()[:2]))

    def sample(self, writers: int, whole_lock: bool = False) -> Sample:
        """Have some projects write together, until each has ended a pair."""
        round_trips, cpu = self._round_trips, self._cpu()
        began = time.monotonic()
        end = began + self._seconds

        def write(network_id: str) -> int:
            wanted = {"channel_id": self._channel, "network_id": network_id}
            writes = 0
            while not writes or time.monotonic() < end:
                made = self.call("POST", "/bindings", binding=wanted)
                self.call("DELETE", f"/bindings/{made['binding']['id']}")
                writes += 2
            return writes

        with futures.ThreadPoolExecutor(writers) as pool:
            counts = pool.map(write, self.networks[:writers])
            while whole_lock and (left := end - time.monotonic()) > 0:
                self.call("PATCH", "/quotas/x", quota={"bindings": int(left)})
                time.sleep(min(left, 1))
            writes = sum(counts)
        return Sample(
            writes / (time.monotonic() - began),
            (self._round_trips - round_trips) / writes,
            1000 * (self._cpu() - cpu) / writes,
        )

    def deadlocks(self) -> int:
        shown = self._sql.execute("show global status like 'Innodb_deadlocks'")
        return int(shown.split()[1])


def measure(effort: Effort) -> Iterator[Figure]:
    projects = effort.size(32, 4)
    cloud = Cloud(effort, projects)
    contenders = {
        OURS: functools.partial(cloud.sample, projects),
        _ALONE: functools.partial(cloud.sample, 1),
    }
    cloud.sample(projects)  # Opens the pool's connections.
    found = figures.interleave(contenders, effort.rounds)
    found[_BESIDE_WHOLE] = [cloud.sample(projects, whole_lock=True)]
    yield Figure(
        f"Binds and unbinds from {projects} projects",
        "1/s",
        {name: [x.rate for x in found[name]] for name in found},
        Target(at_least=8, peer=_ALONE),
    )
    yield Figure(
        "SQL round trips for a write",
        "round trips",
        {OURS: [x.round_trips for x in found[OURS]]},
    )
    yield Figure(
        "The API's CPU for a write",
        "ms",
        {x: [y.api_milliseconds for y in found[x]] for x in (OURS, _ALONE)},
    )
    yield Figure(
        "Deadlocks, which the API retries",
        "deadlocks",
        {OURS: [cloud.deadlocks()]},
        Target(at_most=0),
    )
