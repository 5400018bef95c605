"""The relay's side of the control socket."""

from collections.abc import Collection
import contextlib
from dataclasses import dataclass
import logging
import os
import select
import time
import weakref

from channelsvc.host import framing, unix_socket
from channelsvc.relay.api import (
    capabilities,
    connections,
    messages,
    snapshot,
    usage_pages,
)
from channelsvc.relay.event_loop import READABLE, EventLoop
from channelsvc.relay.supervisor import handover
from channelsvc.relay.supervisor.instance import Instance
from channelsvc.relay.supervisor.worker_pool import WorkerPool

LOG = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
_RETRY_SECONDS = 0.1
_REQUESTS = (
    messages.RelayUpdate,
    messages.AddListeners,
    messages.SetTunnelListener,
    messages.GetState,
    messages.GetCounters,
    connections.GetConnections,
    messages.RefreshDone,
    messages.Unanswered,
    messages.EndRequests,
    messages.Subscribe,
    snapshot.TakeOver,
)


class RefreshQueue:
    """Queues the workers' refresh requests while the agent is away or slow."""

    def __init__(self, loop: EventLoop) -> None:
        self._loop = loop
        self.subscribers: list[framing.FramedSocket] = []
        #: Those of them that asked for ``Abandoned``.
        self.want_abandoned = weakref.WeakSet[framing.FramedSocket]()
        #: The latest of each network, which covers the earlier ones.
        self._unsent: dict[str, messages.RefreshRequest] = {}
        self._retrying = False

    def add(self, event: messages.Event) -> None:
        if isinstance(event, messages.RefreshRequest):
            self._unsent[event.network_id] = event
            self.send()
        elif self.subscribers:
            # Not queued, since the worker repeats it or can do without.
            agent = self.subscribers[-1]
            if agent in self.want_abandoned and agent.poll(select.POLLOUT, 0):
                try:
                    agent.send(event)
                except framing.ConnectionBroken:
                    self.subscribers.remove(agent)

    def send(self) -> None:
        while self._unsent and self.subscribers:
            agent = self.subscribers[-1]
            if not agent.poll(select.POLLOUT, 0):
                if not self._retrying:
                    self._retrying = True
                    self._loop.call_later(_RETRY_SECONDS, self._retry)
                return
            network_id = next(iter(self._unsent))
            try:
                agent.send(self._unsent[network_id])
            except framing.ConnectionBroken:
                self.subscribers.remove(agent)
            else:
                del self._unsent[network_id]

    def _retry(self) -> None:
        self._retrying = False
        self.send()


@dataclass
class ControlServer:
    """Answers the agent's requests, and a new relay's ``TakeOver``."""

    loop: EventLoop
    pool: WorkerPool
    refreshes: RefreshQueue
    instance: Instance
    trusted_uids: Collection[int]
    handed_over: bool = False

    def __post_init__(self) -> None:
        control = self.instance.control
        control.setblocking(False)
        # After an upgrade, this makes the kernel name us as the listener,
        # which is how the agent finds a relay that hangs.
        control.listen()
        self.loop.register(control.fileno(), READABLE, self._accept)

    def _accept(self, events: int) -> None:
        if self.handed_over:
            return
        try:
            sock, _ = self.instance.control.accept()
        except BlockingIOError:
            return
        except OSError as error:
            LOG.error("Cannot accept a control connection: %s", error)
            time.sleep(_RETRY_SECONDS)  # No traffic passes through here.
            return
        pid, uid, _ = unix_socket.peer_credentials(sock)
        peer = framing.FramedSocket(sock, TIMEOUT_SECONDS)
        if uid in self.trusted_uids:
            self.loop.register(
                peer.fileno(), READABLE, lambda _: self._serve(peer, pid)
            )
            return
        LOG.warning("User %d may not control the relay; see agent_user", uid)
        peer.close()

    def _serve(self, peer: framing.FramedSocket, pid: int) -> None:
        if self.handed_over:
            return
        keep = False
        try:
            request, descriptors = peer.receive(*_REQUESTS)
            if isinstance(request, snapshot.TakeOver):
                self.handed_over = handover.hand_over(
                    peer, pid, request, self.pool, self.instance
                )
            else:
                peer.send(self._answer(peer, request, descriptors))
                keep = True
            if isinstance(request, messages.Subscribe):
                self.refreshes.subscribers.append(peer)
                if request.abandoned:
                    self.refreshes.want_abandoned.add(peer)
                self.refreshes.send()
        except framing.ConnectionBroken as error:
            # It may be a newer peer, which should learn why.
            with contextlib.suppress(framing.ConnectionBroken):
                peer.socket.settimeout(0)
                peer.send(framing.RefusalReply(str(error)))
        finally:
            if not keep:
                with contextlib.suppress(ValueError):
                    self.refreshes.subscribers.remove(peer)
                self.loop.unregister(peer.fileno())
                peer.close()

    def _answer(
        self,
        peer: framing.FramedSocket,
        request: object,
        descriptors: list[int],
    ) -> object:
        pool, desired = self.pool, self.pool.desired
        if isinstance(request, messages.SetTunnelListener):
            try:
                pool.tunnels.configure(request.key, descriptors)
            except framing.Rejected as error:
                return framing.RefusalReply(str(error))
            return framing.Done()
        listeners = getattr(request, "listeners", ())
        if len(descriptors) != sum(each.descriptors for each in listeners):
            framing.close_all(descriptors)
            return framing.RefusalReply(
                "send one descriptor for each listener, or all of a dialer's"
            )
        match request:
            case messages.RelayUpdate():
                return self._apply(request)
            case messages.Subscribe():
                return messages.Subscribed(tuple(sorted(capabilities.OURS)))
            case messages.AddListeners():
                return pool.listen(request.listeners, descriptors)
            case messages.RefreshDone():
                pool.refresh_done(request)
            case messages.Unanswered() | messages.EndRequests():
                pool.tell_all(request)
            case messages.GetCounters(paged=True):
                return pool.counters(
                    request.since, lambda x: usage_pages.send(peer, x)
                )
            case messages.GetCounters():
                return pool.counters(request.since)
            case connections.GetConnections():
                return pool.connections(request)
            case messages.GetState():
                tunnels = pool.tunnels.listener
                return messages.RelayState(
                    os.getpid(),
                    tuple(desired.channels),
                    tuple(desired.networks),
                    tuple(desired.bindings.values()),
                    tuple(map(desired.listener, desired.listeners)),
                    desired.had_bindings,
                    *(tunnels.getsockname()[:2] if tunnels else ()),
                )
        return framing.Done()

    def _apply(self, update: messages.RelayUpdate) -> object:
        supported = capabilities.UnsupportedFilter()
        try:
            self.pool.apply(supported.update(update))
        except framing.Rejected as error:
            return framing.RefusalReply(str(error))
        supported.log_closed()
        return messages.UpdateApplied(supported.closed)
