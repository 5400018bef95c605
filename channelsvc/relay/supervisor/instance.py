"""Being the one relay of a ``state_path``: its lock and its control socket."""

from dataclasses import dataclass
import fcntl
import os
import pathlib
import pwd
import socket
import time

from channelsvc.host.paths import Directory
from channelsvc.relay.api import messages

_CLAIM_SECONDS = 30


@dataclass
class Instance:
    """The locked pid file and the listening socket.

    An upgrade passes both on, so there is no moment without a relay.
    """

    pid_file: int
    control: socket.socket

    def announce(self) -> None:
        text = f"{os.getpid()}\n".encode()
        os.pwrite(self.pid_file, text, 0)
        os.ftruncate(self.pid_file, len(text))

    def retire(self) -> None:
        # Unlinking a lock file would let two relays each lock their own.
        os.ftruncate(self.pid_file, 0)


def claim(
    directory: Directory, agent: pwd.struct_passwd | None
) -> Instance | socket.socket:
    """Become the relay, or return a connection to the one that is."""
    deadline = time.monotonic() + _CLAIM_SECONDS
    pid_file = os.open(
        directory / messages.PID_FILE,
        os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW,
        0o644,
    )
    while True:
        try:
            fcntl.flock(pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pass
        else:
            return Instance(pid_file, _listen(directory, agent))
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
            os.close(pid_file)
            return predecessor


def _listen(
    directory: Directory, agent: pwd.struct_passwd | None
) -> socket.socket:
    path = pathlib.Path(directory / messages.CONTROL_SOCKET)
    path.unlink(missing_ok=True)
    control = socket.socket(socket.AF_UNIX)
    control.bind(str(path))
    # Only root could give the file to the agent's user. Otherwise the check
    # of each peer's credentials is the guard.
    path.chmod(0o666 if agent else 0o600)
    control.listen()
    return control
