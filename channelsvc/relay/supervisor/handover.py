"""Upgrade in place: both halves of the conversation.

The old relay sends copies, and the new one touches none of them. So until the
very last message either can fail, and the old relay just resumes.
"""

import contextlib
import logging
import os
import signal
import socket

from channelsvc.host import framing, systemd
from channelsvc.relay.api import capabilities, messages, snapshot
from channelsvc.relay.api.capabilities import Capabilities, UnsupportedFilter
from channelsvc.relay.supervisor.instance import Instance
from channelsvc.relay.supervisor.worker_pool import Crew

LOG = logging.getLogger(__name__)

#: The longest that a hung successor can keep traffic standing still.
PATIENCE = 10


def give(
    successor: framing.FramedSocket,
    pid: int,
    request: snapshot.TakeOver,
    crew: Crew,
    instance: Instance,
) -> bool:
    """Hand everything over, and tell whether this relay is now done."""
    successor.socket.settimeout(PATIENCE)
    supported = UnsupportedFilter(Capabilities(request.capabilities))

    def send(message: object, descriptors: list[int]) -> None:
        message, descriptors = supported.handover(message, descriptors)
        successor.call(message, framing.Done, descriptors)

    try:
        # Traffic still flows during this part, which is most of the work.
        for message, descriptors in crew.desired.replay(crew.desired.networks):
            send(message, descriptors)
        for batch, descriptors in crew.freeze():
            send(batch, descriptors)
        send(
            snapshot.HandoverComplete(crew.counters()),
            [instance.pid_file, instance.control.fileno()],
        )
        successor.send(framing.Done())
    except Exception as error:
        LOG.error("Relay %d failed to take over; serving on: %s", pid, error)
        crew.resume()
        # Its copies would keep closed connections and listeners open. The
        # pid is 0 when it is in another pid namespace.
        if pid and isinstance(error.__cause__, TimeoutError):
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        return False
    os.dup(successor.fileno())  # Stays open until we exit; see ``see_off``.
    systemd.notify(f"MAINPID={pid}")
    supported.log_closed()
    LOG.info("Relay %d has taken over", pid)
    return True


def take(predecessor: framing.FramedSocket, crew: Crew) -> Instance:
    """Load frozen workers with all that the running relay has.

    :raises OSError: or ``ValueError``, and the running relay serves on.
    """
    predecessor.send(snapshot.TakeOver(tuple(sorted(capabilities.OURS))))
    supported = UnsupportedFilter(Capabilities())
    instance = None
    while instance is None:
        message, received = predecessor.receive(
            messages.RelayUpdate,
            messages.AddListeners,
            snapshot.Sessions,
            snapshot.HandoverComplete,
            framing.Refused,
        )
        if framing.LOST in received:
            raise OSError("out of file descriptors; raise LimitNOFILE")
        message, descriptors = supported.handover(message, received)
        framing.close_all(set(received).difference(descriptors))
        match message:
            case messages.RelayUpdate():
                crew.apply(message)
            case messages.AddListeners():
                failures = crew.listen(message, descriptors).failures
                for reason in failures.values():
                    raise OSError(f"cannot take over a listener: {reason}")
            case snapshot.Sessions():
                crew.adopt(message, descriptors)
                framing.close_all(descriptors)
            case snapshot.HandoverComplete():
                crew.inherit(message.counters)
                pid_file, control = descriptors
                instance = Instance(pid_file, socket.socket(fileno=control))
            case framing.Refused():
                raise OSError(f"the running relay refused: {message.reason}")
        if not crew.whole:
            raise OSError("a worker failed while taking over")
        predecessor.send(framing.Done())
    predecessor.receive(framing.Done)
    supported.log_closed()
    return instance


def see_off(predecessor: framing.FramedSocket) -> None:
    """Wait for the old relay to exit, before heeding the agent.

    Until then its copies would keep a removed listener's port taken.
    """
    predecessor.socket.settimeout(PATIENCE)
    with contextlib.suppress(OSError), predecessor.socket:
        predecessor.socket.recv(1)
