"""Upgrading in place: handing live sockets from one relay to the next.

The old relay sends copies of its sockets, and the new one does not use them
until the last message. If either fails before that, the old relay resumes.
"""

import contextlib
import logging
import os
import signal
import socket

from channelsvc.host import framing, systemd
from channelsvc.relay.api import capabilities, messages, snapshot
from channelsvc.relay.supervisor.instance import Instance
from channelsvc.relay.supervisor.worker_pool import WorkerPool

LOG = logging.getLogger(__name__)

#: The longest that a hung successor can pause traffic.
TIMEOUT_SECONDS = 10


def hand_over(
    successor: framing.FramedSocket,
    pid: int,
    request: snapshot.TakeOver,
    pool: WorkerPool,
    instance: Instance,
) -> bool:
    """Send everything to a new relay; return whether it has taken over."""
    successor.socket.settimeout(TIMEOUT_SECONDS)
    supported = capabilities.UnsupportedFilter(request.capabilities)
    tunnels = pool.tunnels

    def send(message: object, descriptors: list[int]) -> None:
        message, descriptors = supported.handover(message, descriptors)
        successor.call(message, framing.Done, descriptors)

    try:
        # Traffic still flows during this part, which is most of the work.
        for message, descriptors in pool.desired.replay(pool.desired.networks):
            send(message, descriptors)
        if tunnels.listener is not None and supported.takes_tunnels:
            listener = messages.SetTunnelListener(tunnels.key)
            send(listener, [tunnels.listener.fileno()])
            for handshakes, descriptors in tunnels.save():
                send(handshakes, descriptors)
        for batch, descriptors in pool.freeze():
            send(batch, descriptors)
        send(
            snapshot.HandoverComplete(pool.counters()),
            [instance.pid_file, instance.control.fileno()],
        )
        successor.send(framing.Done())
    except Exception as error:
        LOG.error("Relay %d failed to take over; serving on: %s", pid, error)
        pool.resume()
        # Its copies would keep closed connections and listeners open. The
        # pid is 0 when it is in another pid namespace.
        if pid and isinstance(error.__cause__, TimeoutError):
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        return False
    tunnels.close()
    os.dup(successor.fileno())  # Open until we exit, for ``wait_for_exit``.
    systemd.notify(f"MAINPID={pid}")
    supported.log_closed()
    LOG.info("Relay %d has taken over", pid)
    return True


def take_over(predecessor: framing.FramedSocket, pool: WorkerPool) -> Instance:
    """Receive the running relay's state into workers that are frozen.

    :raises OSError: or ``ValueError``. The running relay then keeps serving.
    """
    predecessor.send(snapshot.TakeOver(tuple(sorted(capabilities.OURS))))
    supported = capabilities.UnsupportedFilter()
    instance = None
    while instance is None:
        message, received = predecessor.receive(
            messages.RelayUpdate,
            messages.AddListeners,
            messages.SetTunnelListener,
            snapshot.Handshakes,
            snapshot.Sessions,
            snapshot.HandoverComplete,
            framing.RefusalReply,
        )
        if framing.LOST in received:
            raise OSError("out of file descriptors; raise LimitNOFILE")
        message, descriptors = supported.handover(message, received)
        framing.close_all(set(received).difference(descriptors))
        match message:
            case messages.RelayUpdate():
                pool.apply(message)
            case messages.AddListeners():
                failures = pool.listen(message.listeners, descriptors).failures
                for reason in failures.values():
                    raise OSError(f"cannot take over a listener: {reason}")
            case messages.SetTunnelListener():
                pool.tunnels.configure(message.key, descriptors)
            case snapshot.Handshakes():
                pool.tunnels.adopt(message, descriptors)
            case snapshot.Sessions():
                pool.adopt(message, descriptors)
                framing.close_all(descriptors)
            case snapshot.HandoverComplete():
                pool.restore_counters(message.counters)
                pid_file, control = descriptors
                instance = Instance(pid_file, socket.socket(fileno=control))
            case framing.RefusalReply():
                raise OSError(f"the running relay refused: {message.reason}")
        if not pool.all_running:
            raise OSError("a worker failed while taking over")
        predecessor.send(framing.Done())
    predecessor.receive(framing.Done)
    supported.log_closed()
    return instance


def wait_for_exit(predecessor: framing.FramedSocket) -> None:
    """Wait for the old relay to exit, before answering the agent.

    Until then its copies would keep a removed listener's port in use.
    """
    predecessor.socket.settimeout(TIMEOUT_SECONDS)
    with contextlib.suppress(OSError), predecessor.socket:
        predecessor.socket.recv(1)
