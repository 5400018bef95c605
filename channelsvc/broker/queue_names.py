"""Names of reply and fanout queues, for ``use_queue_manager = true``.

oslo.messaging numbers such queues with a counter in /dev/shm, named after the
program and locked in the global configuration's ``lock_path``. That fails
under a read-only file system, or once another user has made the file. Worse,
each process group restarts the count. Two commands at once, or our API beside
Neutron's under uWSGI, would share a queue and take each other's replies.

Here a number is reserved by binding an abstract socket. That needs no file,
and the kernel frees it when the process ends, so a restart reuses the name.
"""

import errno
import hashlib
import itertools
import socket
import weakref

from channelsvc.broker.passive import OWN_PREFIX


class QueueNames:
    """Stands in for the library's ``QManager``."""

    def __init__(self, hostname: str, processname: str) -> None:
        if not processname.startswith(OWN_PREFIX):
            processname = f"{OWN_PREFIX}-{processname}"
        self._stem = f"{hostname}:{processname}"
        self._name: str | None = None

    def get(self) -> str:
        """Reserve the first free name, for as long as this object lives.

        Each owner has one queue at a time, and asks again only to retry.
        """
        if self._name is None:
            holder = socket.socket(socket.AF_UNIX)
            weakref.finalize(self, holder.close)
            names = (f"{self._stem}:{n}" for n in itertools.count(1))
            self._name = next(name for name in names if _reserve(holder, name))
        return self._name


def _reserve(holder: socket.socket, name: str) -> bool:
    # An address holds 107 bytes, and a host's name can be longer.
    digest = hashlib.sha256(name.encode()).hexdigest()
    try:
        holder.bind(f"\0{OWN_PREFIX}-queue-{digest}")
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
