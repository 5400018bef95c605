"""The proxy as a service: its listener, its thread, and how it stops."""

import asyncio
import contextlib
import logging
import socket
import threading
import time

from oslo_config import cfg
import oslo_messaging

from channelsvc.db.engine import Database
from channelsvc.proxy import admission, credentials, refusals, tls
from channelsvc.proxy.balancers import Balancers
from channelsvc.proxy.carrier import Carrier
from channelsvc.proxy.conversation import Conversation, Parts
from channelsvc.proxy.departures import Departures
from channelsvc.proxy.dialler import Dialler
from channelsvc.proxy.directory import Directory
from channelsvc.proxy.peer import Turns
from channelsvc.proxy.records import Recorder
from channelsvc.relay.api import socket_options
from channelsvc.relay.worker.limits import accounting, memory
from channelsvc.rpc.conductor import ConductorClient
from channelsvc.web import server as web

LOG = logging.getLogger(__name__)

#: How often the database, the buffers and the certificate are looked at.
POLL_SECONDS = 0.5
_HUNG_SECONDS = 10
_ACCEPTS_AT_ONCE = 32
_ACCEPT_PAUSE = 0.1


class Proxy:
    """Serves in a thread of its own, between ``start`` and ``stop``."""

    def __init__(
        self, conf: cfg.ConfigOpts, transport: oslo_messaging.Transport
    ) -> None:
        """:raises ValueError: if a setting is wrong."""
        self._options = options = conf.proxy
        if options.key_file and not options.cert_file:
            raise ValueError("[proxy] key_file needs cert_file")
        self._balancers = Balancers(options.load_balancers)
        self._certificate = None
        if options.cert_file:
            self._certificate = tls.Certificate(
                options.cert_file, options.key_file
            )
        self._closed = threading.Event()
        self._credentials = (
            credentials.StaticCredentials(conf, self._closed)
            if conf.api.auth_strategy == "static"
            else credentials.KeystoneCredentials(conf)
        )
        self._database = Database(conf)
        self._directory = Directory(
            self._database, options.route_cache_seconds
        )
        self._dialler = Dialler(
            self._directory,
            ConductorClient(transport),
            options.connect_timeout,
        )
        self.recorder = Recorder()
        if options.access_log:
            self.recorder.open_log(options.access_log)
        # Half the descriptors stay free for attempts that overlap, and for
        # the other parts of a standalone.
        self._capacity = min(
            options.max_connections, accounting.spare_descriptors() // 4
        )
        self._clients: set[Conversation] = set()
        self.recorder.clients.set_function(self._clients.__len__)
        self.recorder.database_up.set_function(self._directory.is_up)
        self._exporter: web.WebServer | None = None
        self._thread: threading.Thread | None = None
        self._stopping = asyncio.Event()
        self._turned_at = time.monotonic()

    @property
    def port(self) -> int:
        return int(self._listener.getsockname()[1])

    def start(self) -> None:
        """:raises OSError: if an address is taken, or is not this host's."""
        options = self._options
        names = "metrics_host and metrics_port"
        try:
            if options.metrics_port is not None and not self._exporter:
                self._exporter = web.serve_metrics(
                    options.metrics_host,
                    options.metrics_port,
                    self.recorder.registry,
                )
            names = "host and port"
            self._listener = _listen(options.host, options.port)
        except OSError as error:
            raise OSError(
                f"cannot listen on [proxy] {names}: {error}"
            ) from None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete,
            args=[self._serve()],
            name="proxy",
            daemon=True,
        )
        self._thread.start()
        LOG.info(
            "The proxy listens on %s port %d, for up to %d clients",
            *(options.host, self.port, self._capacity),
        )

    def working(self) -> bool:
        """Tell whether its thread still serves."""
        return time.monotonic() - self._turned_at < _HUNG_SECONDS

    def stop(self) -> None:
        """Stop listening, and give open connections ``drain_timeout``."""
        if self._thread:
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()
            self._loop.close()
            self._thread = None
        if self._exporter:
            self._exporter.close()
            self._exporter = None
        self._closed.set()
        for part in self._credentials, self._dialler, self._directory:
            part.close()
        self._database.close()
        self.recorder.flush()

    async def _serve(self) -> None:
        options = self._options
        parts = Parts(
            options,
            self._credentials,
            self._dialler,
            Carrier(),
            self.recorder,
            admission.Limits(self._capacity, options),
            admission.Waiting(),
            self._balancers,
            Departures(),
            Turns(),
        )
        chores = [
            asyncio.create_task(self._follow_database()),
            asyncio.create_task(self._keep_house()),
        ]
        self._resume_accepting(parts)
        await self._stopping.wait()
        await self._drain(parts)
        rest = {*chores, *asyncio.all_tasks()} - {asyncio.current_task()}
        for task in rest:
            task.cancel()
        await asyncio.wait(rest)
        parts.carrier.close()
        parts.departures.close()

    async def _drain(self, parts: Parts) -> None:
        parts.draining = True
        self._loop.remove_reader(self._listener)
        self._listener.close()
        parts.waiting.evict_all()
        for seconds in self._options.drain_timeout, None:
            if tasks := [each.task for each in self._clients]:
                await asyncio.wait(tasks, timeout=seconds)
            for each in self._clients:
                each.close("proxy_stopped")

    def _resume_accepting(self, parts: Parts) -> None:
        if not parts.draining:
            self._loop.add_reader(self._listener, self._accept, parts)

    def _accept(self, parts: Parts) -> None:
        for _ in range(_ACCEPTS_AT_ONCE):
            try:
                sock, address = self._listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError:  # Out of descriptors, or of memory.
                self._loop.remove_reader(self._listener)
                self._loop.call_later(
                    _ACCEPT_PAUSE, self._resume_accepting, parts
                )
                return
            full = len(self._clients) >= self._capacity
            if full and not parts.waiting.evict_one():
                self.recorder.dropped_clients.labels("full").inc()
                sock.close()
            else:
                self._converse(parts, sock, address[0], address[1])
            if full:
                return  # The one that made room leaves in the next turn.

    def _converse(
        self, parts: Parts, sock: socket.socket, source: str, port: int
    ) -> None:
        sock.setblocking(False)
        context = self._certificate.context if self._certificate else None
        client = Conversation(parts, sock, source, port, context)
        self._clients.add(client)
        client.task.add_done_callback(lambda _: self._clients.remove(client))

    async def _follow_database(self) -> None:
        while True:
            try:
                with contextlib.suppress(refusals.Refusal):
                    await self._directory.poll()
            except Exception:
                LOG.exception("Could not follow the networks' revisions")
            await asyncio.sleep(POLL_SECONDS)

    async def _keep_house(self) -> None:
        ceiling = memory.MemoryCeiling(self._options.max_buffer_mib * 2**20)
        while True:
            self._turned_at = time.monotonic()
            ceiling.tracked = {
                x for x in self._clients if x.may_be_buffering()
            }
            ceiling.enforce()
            if self._certificate:
                self._certificate.refresh()
            await asyncio.sleep(POLL_SECONDS)


def _listen(host: str, port: int) -> socket.socket:
    family, *_, address = socket.getaddrinfo(
        host, port, type=socket.SOCK_STREAM
    )[0]
    listener = socket.create_server(
        address[:2],
        family=family,
        backlog=socket_options.BACKLOG,
        dualstack_ipv6=host == "::",
    )
    listener.setblocking(False)
    # Accepted connections inherit these.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    socket_options.enable_keepalive(listener)
    return listener
