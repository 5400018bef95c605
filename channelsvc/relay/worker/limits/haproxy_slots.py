"""Sharing out the connections that HAProxy can hold.

At its limit HAProxy stops accepting, which would stall every guest and count
nothing. So the relay refuses first.
"""

import contextlib
import os

from channelsvc.relay.api import messages
from channelsvc.relay.worker.limits.accounting import Ceiling

#: What HAProxy holds by default, for an agent that does not say.
_DEFAULT_MAXCONN = 65_000
_REREAD_SECONDS = 1


class HaproxySlots:
    """One worker's part of HAProxy's ``maxconn``, which the agent publishes.

    A sixteenth is left for connections that HAProxy has yet to close.
    """

    def __init__(self, http_socket: str, workers: int) -> None:
        directory = os.path.dirname(http_socket)
        self._link = os.path.join(directory, messages.HAPROXY_MAXCONN)
        self._workers = workers
        self._maxconn = _DEFAULT_MAXCONN
        self._reread_at = 0.0
        self.admitted = Ceiling(0)
        #: For the callers that HAProxy only answers with a 403 or a 503.
        self.refused = Ceiling(0)

    def refresh(self, now: float) -> None:
        """Follow a change in HAProxy's limit. Call before ``has_room``."""
        if now < self._reread_at:
            return
        self._reread_at = now + _REREAD_SECONDS
        with contextlib.suppress(OSError, ValueError):
            self._maxconn = int(os.readlink(self._link))
        ours = self._maxconn // self._workers
        self.admitted.resize(ours * 13 // 16)
        self.refused.resize(ours // 8)
