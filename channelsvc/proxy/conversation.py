"""One client's connection, and each request that it makes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
import contextlib
import dataclasses
import functools
import json
import re
import socket
import ssl
import time
from typing import cast
from urllib import parse

import h11
from oslo_config import cfg

from channelsvc.proxy import (
    admission,
    balancers,
    forwarding,
    refusals,
    request,
    tls,
)
from channelsvc.proxy.carrier import Carrier
from channelsvc.proxy.credentials import (
    Caller,
    KeystoneCredentials,
    StaticCredentials,
)
from channelsvc.proxy.departures import ClientGone, Departures, WhilePresent
from channelsvc.proxy.dialler import Dialler
from channelsvc.proxy.peer import Peer, Turns
from channelsvc.proxy.records import Record, Recorder
from channelsvc.relay.api import socket_options
from channelsvc.relay.worker.limits import socket_queues

_DISCOVERY = re.compile(r"/v1/channels/([^/]+)/prometheus")
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_JSON = "Content-Type", "application/json"
_TEXT = "Content-Type", "text/plain; charset=utf-8"
#: Seconds that a client has to read the last answer and hang up.
_LINGER_SECONDS = 2
_SMALL_BYTES = 64 * 1024

_Dial = Callable[[], Awaitable[socket.socket]]


@dataclasses.dataclass
class Parts:
    """What all the conversations of one proxy share."""

    options: cfg.ConfigOpts.GroupAttr
    credentials: KeystoneCredentials | StaticCredentials
    dialler: Dialler
    carrier: Carrier
    recorder: Recorder
    limits: admission.Limits
    waiting: admission.Waiting
    balancers: balancers.Balancers
    departures: Departures
    turns: Turns
    draining: bool = False


class Conversation:
    """Serves a client in a task of its own, which begins at once."""

    def __init__(
        self,
        parts: Parts,
        sock: socket.socket,
        source: str,
        port: int,
        context: ssl.SSLContext | None,
    ) -> None:
        self._parts = parts
        self._client = Peer(sock, h11.SERVER, parts.turns)
        self._tls = context
        self._group = admission.source_group(source)
        self._record = Record(source, port)
        self._head_only = False
        self._tunnel: socket.socket | None = None
        self._own_answer_bytes = 0
        self._cleanly = True
        self._closed_for = "proxy_stopped"
        #: Who the memory ceiling charges: the user, and the user's project.
        self.guest = self.network_id = ""
        parts.waiting.add(self._group, self._evict)
        self.task = asyncio.create_task(self._run())
        # Not in the task, which may be cancelled before it has begun.
        self.task.add_done_callback(self._release)

    def close(self, reason: str) -> None:
        self._closed_for = reason
        self.task.cancel()

    def may_be_buffering(self) -> bool:
        record = self._record
        passed = record.bytes_to_guest + record.bytes_from_guest
        return passed + self._own_answer_bytes > _SMALL_BYTES

    def buffered_bytes(self) -> int:
        total = self._own_answer_bytes
        for sock in self._client.socket, self._tunnel:
            if sock and sock.fileno() >= 0:
                queued = socket_queues.measure(sock)
                total += queued.unread + queued.unsent
        return total

    def _evict(self) -> None:
        if not self._parts.draining:
            self._parts.recorder.dropped_clients.labels("full").inc()
        self.close("proxy_stopped" if self._parts.draining else "full")

    def _release(self, _: object) -> None:
        self._parts.waiting.discard(self._group, self._evict)
        sock = self._client.socket
        if self._cleanly and sock.fileno() >= 0:
            _finish_on_close(sock)
        sock.close()

    async def _run(self) -> None:
        client, options = self._client, self._parts.options
        patience = options.request_timeout
        try:
            if self._record.source in self._parts.balancers:
                await self._learn_source()
            if self._tls:
                secured = tls.TlsSocket(client.socket, self._tls)
                client.socket = cast(socket.socket, secured)
            while await self._serve_next(patience):
                client.http.start_next_cycle()
                self._record = Record(
                    self._record.source, self._record.source_port
                )
                patience = options.idle_timeout
            if self._cleanly and client.socket.fileno() >= 0:
                async with asyncio.timeout(_LINGER_SECONDS):
                    await client.discard()
        except OSError:
            pass  # The client has gone, or is too slow to be told anything.
        except Exception:
            self._parts.carrier.loop.log_exception()
            with contextlib.suppress(OSError):
                await self._refuse(refusals.internal_error())

    async def _learn_source(self) -> None:
        """Take the client's address from its load balancer, or hang up."""
        parts = self._parts
        try:
            async with asyncio.timeout(parts.options.request_timeout):
                named = await balancers.read_source(self._client)
        except (ValueError, TimeoutError):
            parts.recorder.dropped_clients.labels("no_proxy_header").inc()
            raise ConnectionAbortedError from None
        if named:
            parts.waiting.discard(self._group, self._evict)
            self._record = Record(*named)
            self._group = admission.source_group(self._record.source)
            parts.waiting.add(self._group, self._evict)

    async def _serve_next(self, patience: float) -> bool:
        """Serve one request, and tell whether another may follow."""
        client, self._head_only = self._client, False
        try:
            async with asyncio.timeout(patience):
                asked = await client.receive_request()
        except TimeoutError:
            self._parts.recorder.dropped_clients.labels("silent").inc()
            if client.http.trailing_data[0]:
                text = "The request took too long to arrive"
                await self._refuse(refusals.bad_request(text, 408))
            return False
        except h11.RemoteProtocolError as error:
            # Its message may quote a credential.
            text = "The request is not valid HTTP/1.1, or is too large"
            with self._recorded():
                status = error.error_status_hint
                await self._refuse(refusals.bad_request(text, status))
            return False
        if asked is None:
            return False
        self._head_only = asked.method == b"HEAD"
        if asked.target.partition(b"?")[0] == b"/healthcheck":
            await self._report_health()
        else:
            with self._recorded():
                try:
                    await self._serve(asked)
                except refusals.Refusal as refusal:
                    await self._refuse(refusal)
                except h11.RemoteProtocolError:
                    text = "The request's body is cut short, or is malformed"
                    await self._refuse(refusals.bad_request(text))
        states = client.http.our_state, client.http.their_state
        return states == (h11.DONE, h11.DONE) and not self._parts.draining

    @contextlib.contextmanager
    def _recorded(self) -> Iterator[None]:
        record = self._record
        record.started_at = time.monotonic()
        try:
            yield
        except asyncio.CancelledError:
            record.reason = self._closed_for
            raise
        except ClientGone:
            record.reason = "client_gone"
            raise
        except OSError:
            record.reason = "client_reset"
            raise
        except Exception:
            record.reason = "internal_error"
            raise
        finally:
            self._parts.recorder.add(record)

    async def _serve(self, asked: h11.Request) -> None:
        record = self._record
        if asked.method == b"CONNECT":
            record.kind = "connect"
        elif not asked.target.startswith((b"/", b"*")):
            record.kind = "forward"
        else:
            await self._serve_discovery(asked)
            return
        caller = await self._identify(asked, b"proxy-authorization")
        wanted = request.destination(asked)
        record.target, record.port = wanted.name, wanted.port
        with self._admitted(caller), contextlib.ExitStack() as shares:

            def admit(project_id: str) -> None:
                limits = self._parts.limits
                shares.enter_context(limits.admit_guest(caller, project_id))

            dial = functools.partial(self._dial, caller, wanted, admit)
            if record.kind == "connect":
                await self._connect(dial)
            else:
                await self._forward(dial, asked)

    async def _connect(self, dial: _Dial) -> None:
        client, record = self._client, self._record
        if client.http.their_state is h11.SEND_BODY:
            raise refusals.bad_request("CONNECT must have no body")
        tunnel = await dial()
        socket_options.enable_keepalive(tunnel)
        record.status, self._cleanly = 200, False
        loop = asyncio.get_running_loop()
        await loop.sock_sendall(client.socket, _ESTABLISHED)
        early, _ = client.http.trailing_data
        await self._parts.carrier.carry(client.socket, tunnel, early, record)

    async def _forward(self, dial: _Dial, asked: h11.Request) -> None:
        head = forwarding.for_guest(asked)
        tunnel = await dial()
        # Until the answer is whole, only a reset tells the client that it is
        # not: some answers end where the connection does.
        self._cleanly = False
        idle = self._parts.options.idle_timeout
        async with self._while_present() as present:
            await forwarding.Exchange(
                self._client, tunnel, self._record, idle, present.note_progress
            ).run(head)
        self._cleanly = True
        _finish_on_close(tunnel)

    async def _serve_discovery(self, asked: h11.Request) -> None:
        path = asked.target.decode("latin-1").partition("?")[0]
        found = _DISCOVERY.fullmatch(path)
        if not found or asked.method not in (b"GET", b"HEAD"):
            raise refusals.bad_request(
                "This is a proxy: use CONNECT, or an absolute URI. It also "
                "serves GET /healthcheck and /v1/channels/CHANNEL/prometheus",
                404,
            )
        self._record.kind = "discovery"
        try:
            caller = await self._identify(asked, b"authorization")
        except refusals.Refusal as refusal:
            if refusal.status == 407:
                refusal.status = 401  # Here the proxy is the origin.
            raise
        with self._admitted(caller):
            directory = self._parts.dialler.directory
            body = await directory.discover(caller, parse.unquote(found[1]))
            await self._answer(200, body, [_JSON])

    async def _report_health(self) -> None:
        up = self._parts.dialler.directory.is_up()
        body = {"status": "OK" if up else "DOWN", "database": up}
        await self._answer(
            200 if up else 503, json.dumps(body).encode(), [_JSON]
        )

    async def _identify(self, asked: h11.Request, header: bytes) -> Caller:
        credential = request.credential(asked, header)
        async with self._while_present():
            caller = await self._parts.credentials.identify(
                credential, self._group
            )
        self._record.user_id = self.guest = caller.user_id
        self._record.caller_project_id = caller.project_id
        self.network_id = caller.project_id or ""
        return caller

    def _while_present(self) -> WhilePresent:
        return WhilePresent(self._parts.departures, self._client.socket)

    @contextlib.contextmanager
    def _admitted(self, caller: Caller) -> Iterator[None]:
        """Count against the caller's limits, and be safe from eviction."""
        parts = self._parts
        with parts.limits.admit(caller):
            parts.waiting.discard(self._group, self._evict)
            try:
                yield
            finally:
                parts.waiting.add(self._group, self._evict)
                if self._tunnel:
                    self._tunnel.close()
                    self._tunnel = None
                    parts.recorder.connections.dec()

    async def _dial(
        self,
        caller: Caller,
        wanted: request.Destination,
        admit: Callable[[str], None],
    ) -> socket.socket:
        recorder, record = self._parts.recorder, self._record
        self._tunnel = await self._parts.dialler.dial(
            caller, wanted, record, admit
        )
        recorder.connections.inc()
        recorder.opening.observe(time.monotonic() - record.started_at)
        return self._tunnel

    async def _refuse(self, refusal: refusals.Refusal) -> None:
        self._record.reason = refusal.reason
        if self._client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return  # Part of an answer has gone; a reset will follow it.
        self._cleanly = True
        headers = [_TEXT, *refusal.headers()]
        # What follows a CONNECT may be meant for the guest, and is no request.
        if self._record.kind != "forward" or refusal.status == 407:
            headers.append(("Connection", "close"))
        body = f"{refusal.text}.\n".encode()
        await self._answer(refusal.status, body, headers)

    async def _answer(
        self, status: int, body: bytes, headers: list[tuple[str, str]]
    ) -> None:
        self._record.status = status
        self._own_answer_bytes = len(body)
        async with asyncio.timeout(self._parts.options.idle_timeout):
            await self._client.answer(status, body, headers, self._head_only)
        self._own_answer_bytes = 0


def _finish_on_close(sock: socket.socket) -> None:
    sock.setsockopt(
        socket.SOL_SOCKET, socket.SO_LINGER, socket_options.CLOSE_FINISHES
    )
