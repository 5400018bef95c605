"""Tells an HTTP guest that has gone from one that has only half-closed.

Both send a FIN, and HAProxy can either abort on every end of file or on none.
So it aborts, and the relay holds the guest's end of file back.

A closed socket answers any data with a reset, which ends the stream. The
answer's own bytes are such data. When none come, the relay sends one byte of
urgent data, which a guest that still reads never sees in its stream.
"""

import contextlib
import os
import socket

from channelsvc.relay.api import haproxy_link
from channelsvc.relay.worker.tcp.half_stream import HalfStream

#: How long an answer may take before the guest is probed, and how long the
#: guest then has to reset the connection.
PATIENCE_SECONDS = 0.5


class HeldEof:
    """A guest's end of file, until it is known what it meant."""

    __slots__ = (
        "_answer_bytes",
        "_since",
        "probed",
        "probed_after_answer",
        "settled",
    )

    def __init__(self, guest: HalfStream, now: float) -> None:
        #: Something has been sent to the guest since its FIN.
        self.probed = False
        #: It was the urgent byte, and no request was waiting for an answer.
        self.probed_after_answer = False
        #: Nothing is left to do but to carry the answer.
        self.settled = False
        self._since = now
        self._answer_bytes = guest.other.bytes_read
        haproxy = guest.other.socket
        with contextlib.suppress(OSError):  # Its own event reports a failure.
            # HAProxy binds a longer name, and then renames the file.
            name = os.path.basename(haproxy.getpeername())
            if not (
                guest.bytes_read
                and name.startswith(haproxy_link.ABORTING_SOCKET)
            ):
                self.settled = True
                haproxy.shutdown(socket.SHUT_WR)

    def advance(self, guest: HalfStream, answering: bool, now: float) -> None:
        """Take the next step, if it is due.

        :param answering: HAProxy sent the latest bytes, so the guest has
            either finished its request or been answered early.
        :raises SocketFailed: if HAProxy takes no more.
        """
        due = now >= self._since + PATIENCE_SECONDS
        if self.probed:
            if due and answering:
                self.settled = True
                guest.pending = haproxy_link.LAST_REQUEST
                guest.flush()
        elif guest.other.pending or (
            guest.other.bytes_read != self._answer_bytes
        ):
            self.probed, self._since = True, now
        elif due or answering:
            # Never twice: a second urgent byte puts the first in the stream.
            self.probed, self._since = True, now
            self.probed_after_answer = answering
            with contextlib.suppress(OSError):
                guest.socket.send(b"\n", socket.MSG_OOB)
