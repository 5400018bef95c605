"""Which conductor leads: follows the list of networks and places ports.

The lease saves work; it does not guard data. Two leaders for a moment do no
harm, since an older reading or placement never replaces a newer one and a
spare port is deleted.
"""

from collections.abc import Callable
import contextlib
import fcntl
import itertools
import logging
import os
import time
import uuid

from channelsvc.db.engine import Database
from channelsvc.db.observed import leases

LOG = logging.getLogger(__name__)

DURATION = 15.0
RENEW_INTERVAL = 3.0

NAME = "conductor"


class Lease:
    """A row in the database that one conductor holds, until it expires."""

    def __init__(
        self,
        database: Database,
        host: str,
        state_path: str,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._database = database
        self._clock = clock
        self._files = contextlib.ExitStack()
        self.holder = f"{host} {self._identity(state_path)}"
        self._held_until = 0.0

    def held(self) -> bool:
        return self._clock() < self._held_until

    def renew(self) -> None:
        """Keep the lease, or take it if it is free."""
        now = self._clock()
        with self._database.writing() as connection:
            won = leases.claim(connection, NAME, self.holder, now, DURATION)
        if won != self.held():
            LOG.info("This conductor %s", "leads" if won else "stands by")
        self._held_until = now + DURATION if won else 0.0

    def resign(self) -> None:
        """Let another conductor take over at once."""
        if self.held():
            self._held_until = 0.0
            with self._database.writing() as connection:
                leases.release(connection, NAME, self.holder)

    def release(self) -> None:
        """Resign permanently, and free this conductor's name."""
        with self._files:
            self.resign()

    def _identity(self, state_path: str) -> str:
        """Return a name that no running process has, but a dead one may.

        So a conductor that is restarted after a crash need not wait for its
        own lease to run out.
        """
        directory = os.path.join(state_path, "conductor")
        identity = uuid.uuid4().hex
        with contextlib.suppress(OSError):
            os.makedirs(directory, exist_ok=True)
            for slot in itertools.count():
                path = os.path.join(directory, f"{slot}.id")
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
                self._files.callback(os.close, descriptor)
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if saved := os.read(descriptor, len(identity)):
                        return saved.decode("ascii", "replace")
                    os.write(descriptor, identity.encode())
                    break
        return identity
