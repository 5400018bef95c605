"""Making sure that only one relay runs for each ``state_path``."""

import os
import socket
import time
from typing import NamedTuple

from channelsvc.host import pid_lock, systemd, unix_socket
from channelsvc.host.paths import Directory
from channelsvc.relay.api import messages

_CLAIM_SECONDS = 30


class Instance(NamedTuple):
    """The locked pid file and the listening socket.

    An upgrade passes both on, so there is no moment without a relay.
    """

    pid_file: int
    control: socket.socket


def claim(directory: Directory, mode: int) -> Instance | socket.socket:
    """Take the lock, or return a connection to the relay that has it."""
    deadline = time.monotonic() + _CLAIM_SECONDS
    pid_file = pid_lock.open_file(directory / messages.PID_FILE)
    while not pid_lock.try_lock(pid_file):
        try:
            predecessor = directory.connect(
                messages.CONTROL_SOCKET, _CLAIM_SECONDS
            )
        except OSError as error:  # It is just starting, or just ending.
            if time.monotonic() > deadline:
                raise OSError(
                    f"another relay holds {directory.path}, and does not "
                    f"answer: {error.strerror}"
                ) from error
            time.sleep(0.05)
        else:
            pid = os.pread(pid_file, 16, 0).strip()
            os.close(pid_file)
            # systemd accepts a new main process only from within the unit.
            if pid.isdigit() and (unit := systemd.notifying_unit(int(pid))):
                predecessor.close()
                raise OSError(
                    "systemd runs the relay, and would lose it; run "
                    f"'systemctl reload {unit}' instead"
                )
            return predecessor
    control = unix_socket.listen(directory / messages.CONTROL_SOCKET, mode)
    return Instance(pid_file, control)
