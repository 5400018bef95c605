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
from channelsvc.relay.api import messages, snapshot
from channelsvc.relay.supervisor.instance import Instance
from channelsvc.relay.supervisor.worker_pool import Crew

LOG = logging.getLogger(__name__)

#: The longest that a hung successor can keep traffic standing still.
PATIENCE = 10


def give(
    successor: framing.FramedSocket, pid: int, crew: Crew, instance: Instance
) -> bool:
    """Hand everything over, and tell whether this relay is now done."""
    successor.socket.settimeout(PATIENCE)
    try:
        # Traffic still flows during this part, which is most of the work.
        for message, descriptors in crew.desired.replay(crew.desired.networks):
            successor.call(message, messages.Done, descriptors)
        for batch, descriptors in crew.freeze():
            successor.call(batch, messages.Done, descriptors)
        successor.call(
            snapshot.HandoverComplete(crew.counters()),
            messages.Done,
            [instance.pid_file, instance.control.fileno()],
        )
        successor.send(messages.Done())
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
    LOG.info("Relay %d has taken over", pid)
    return True


def take(predecessor: framing.FramedSocket, crew: Crew) -> Instance:
    """Load frozen workers with all that the running relay has.

    :raises OSError: or ``ValueError``, and the running relay serves on.
    """
    predecessor.send(snapshot.TakeOver())
    instance = None
    while instance is None:
        message, descriptors = predecessor.receive(
            messages.RelayUpdate,
            messages.AddListeners,
            snapshot.Sessions,
            snapshot.HandoverComplete,
            messages.Refused,
        )
        if framing.LOST in descriptors:
            raise OSError("out of file descriptors; raise LimitNOFILE")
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
            case messages.Refused():
                raise OSError(f"the running relay refused: {message.reason}")
        if not crew.whole:
            raise OSError("a worker failed while taking over")
        predecessor.send(messages.Done())
    predecessor.receive(messages.Done)
    return instance


def see_off(predecessor: framing.FramedSocket) -> None:
    """Wait for the old relay to exit, before heeding the agent.

    Until then its copies would keep a removed listener's port taken.
    """
    predecessor.socket.settimeout(PATIENCE)
    with contextlib.suppress(OSError), predecessor.socket:
        predecessor.socket.recv(1)
