"""A WSGI server that slow clients cannot stop.

cheroot's pool gives a worker to each connection that has begun to speak. Here
every connection has a thread of its own, which does the waiting, and takes one
of the workers' turns only while the application runs.
"""

import collections
from collections.abc import Callable, Iterator
import contextlib
import errno
import logging
import math
import socket
import threading
import time
from typing import Any
from wsgiref.types import WSGIApplication

from cheroot import server, wsgi
import prometheus_client

from channelsvc.web import request

LOG = logging.getLogger(__name__)

# Seconds between looks for room, while there is none.
_PAUSE = 0.1

#: Gives the content type and body of an error, from its status and cause.
ErrorFormat = Callable[[int, str], tuple[str, bytes]]


def _plain_text(status: int, cause: str) -> tuple[str, bytes]:
    return "text/plain; charset=utf-8", f"{cause}\n".encode()


class _Connection(server.HTTPConnection):
    RequestHandlerClass = request.Request

    #: Since when it has been the client's turn; None while it is ours.
    waiting_since: float | None = None
    aborted = False

    def abort(self) -> None:
        """Wake its thread, which then closes it."""
        self.aborted = True
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class WebServer(wsgi.Server):
    """Serves in threads of its own, between ``listen`` and ``close``."""

    #: Two servers stay well within the usual limit of 1,024 descriptors.
    MAX_CONNECTIONS = 256
    #: Seconds that a client has to send a request, and to read an answer.
    DEADLINE = 60.0
    #: Seconds that it has for either, even when others wait to connect.
    GRACE = 0.5

    ConnectionClass = _Connection
    keep_alive_conn_limit = MAX_CONNECTIONS
    # The accepting thread sleeps this long, unless a client wakes it.
    expiration_interval = 5

    def __init__(
        self,
        address: tuple[str, int],
        application: WSGIApplication,
        workers: int,
        header_bytes: int = 2**16,
        body_bytes: int = 0,
        discarded_bytes: int = 2**16,
        describe_error: ErrorFormat = _plain_text,
    ) -> None:
        """:param discarded_bytes: how much is read of a body that is over
        ``body_bytes``, so that its sender gets to see the answer.
        """
        super().__init__(
            address,
            application,
            numthreads=1,  # cheroot's own pool, which gets no work.
            request_queue_size=1024,
            server_name="channelsvc",
            timeout=math.ceil(self.DEADLINE),
        )
        self.gateway = request.Gateway
        self.max_request_header_size = header_bytes
        self.max_request_body_size = discarded_bytes
        self.body_bytes = body_bytes
        self.describe_error = describe_error
        self._turns = threading.Semaphore(workers)
        self._open: set[_Connection] = set()
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []

    @property
    def server_port(self) -> int:
        return int(self.bind_addr[1])

    def listen(self) -> None:
        """:raises OSError: if the address is taken, or is not this host's."""
        self.prepare()
        for work in self.serve, self._enforce_deadline:
            self._threads.append(_start(work))

    def close(self) -> None:
        """Stop listening, and let the requests that have arrived finish."""
        self._closing.set()
        stopping = _start(self.stop)
        while stopping.is_alive():
            stopping.join(_PAUSE / 10)
            self._wake()
        for thread in self._threads:
            thread.join()
        with self._changed:
            for connection in self._open:
                with contextlib.suppress(OSError):
                    connection.socket.shutdown(socket.SHUT_RD)
            self._changed.wait_for(
                lambda: not self._open, self.shutdown_timeout
            )
            for connection in self._open:
                connection.abort()

    def process_conn(self, conn: Any) -> None:
        """Give a new connection its thread, once there is room."""
        with self._changed:
            while len(self._open) >= self.MAX_CONNECTIONS:
                if self._closing.is_set():
                    conn.close()
                    return
                self._make_room()
                self._changed.wait(_PAUSE)
            conn.waiting_since = time.monotonic()
            self._open.add(conn)
        try:
            _start(lambda: self._converse(conn))
        except RuntimeError as error:
            LOG.warning("Dropped a connection: %s", error)
            self._forget(conn)

    @contextlib.contextmanager
    def turn(self, connection: _Connection) -> Iterator[None]:
        """Wait for a worker's turn. No deadline applies meanwhile."""
        with self._changed:
            if connection.aborted:
                raise ConnectionResetError(errno.ECONNRESET, "too slow")
            connection.waiting_since = None
        try:
            with self._turns:
                yield
        finally:
            with self._changed:
                connection.waiting_since = time.monotonic()

    def error_log(
        self, msg: str = "", level: int = logging.INFO, traceback: bool = False
    ) -> None:
        LOG.log(level, "%s", msg, exc_info=traceback)

    def _wake(self) -> None:
        """Connect, so that the accepting thread notices ``stop``."""
        if listener := self.socket:
            with (
                contextlib.suppress(OSError),
                socket.socket(listener.family) as sock,
            ):
                sock.settimeout(_PAUSE)
                sock.connect(listener.getsockname())

    def _converse(self, connection: _Connection) -> None:
        try:
            while connection.communicate() and not self._closing.is_set():  # type: ignore[no-untyped-call]
                connection.waiting_since = time.monotonic()
        finally:
            self._forget(connection)

    def _forget(self, connection: _Connection) -> None:
        with self._changed:
            self._open.remove(connection)
            self._changed.notify_all()
            with contextlib.suppress(OSError):
                connection.close()

    def _make_room(self) -> None:
        """Close the longest wait of the address that has the most waiting."""
        if any(each.aborted for each in self._open):
            return
        waiting = self._waited(0)
        counts = collections.Counter(each.remote_addr for each in waiting)
        most = max(counts.values(), default=0)
        for connection in self._waited(self.GRACE):
            if counts[connection.remote_addr] == most:
                connection.abort()
                return

    def _enforce_deadline(self) -> None:
        while not self._closing.wait(1):
            with self._changed:
                for connection in self._waited(self.DEADLINE):
                    connection.abort()

    def _waited(self, seconds: float) -> list[_Connection]:
        """Return those whose clients have taken that long, longest first."""
        latest = time.monotonic() - seconds
        late = {
            each: since
            for each in self._open
            if (since := each.waiting_since) is not None and since <= latest
        }
        return sorted(late, key=late.__getitem__)


def serve_metrics(
    host: str, port: int, registry: prometheus_client.CollectorRegistry
) -> WebServer:
    """Return a listening server of Prometheus metrics.

    :raises OSError: if the address is taken, or is not this host's.
    """
    application = prometheus_client.make_wsgi_app(registry)
    metrics = WebServer((host, port), application, workers=4)
    metrics.keep_alive_conn_limit = 0
    metrics.listen()
    return metrics


def _start(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name="web", daemon=True)
    thread.start()
    return thread
