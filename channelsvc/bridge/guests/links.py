"""The descriptors and connections that lead to one guest."""

from collections.abc import Mapping
import socket

from channelsvc.bridge.acceptor import Acceptor
from channelsvc.bridge.guests.guest import Guest
from channelsvc.bridge.guests.pipe import Pipe
from channelsvc.bridge.guests.session import Session

#: An agent, its workers and a notifier or two.
MOST_SESSIONS = 8


class Links:
    """Whatever arrives here is this guest: the link is the proof."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self._sessions: set[Session] = set()
        self._held: Acceptor | Pipe | None = None

    @property
    def attached(self) -> bool:
        if self.guest.spec.link == "virtio_serial":
            return bool(self._sessions)
        return self._held is not None

    def attach(self, descriptor: int) -> None:
        """Take over a descriptor from the agent."""
        self.close("the guest's link was replaced")
        guest = self.guest
        if guest.spec.link == "pipe":
            self._held = Pipe(guest, descriptor)
        elif guest.spec.link == "unix":
            self._held = Acceptor(
                guest.shared.loop,
                socket.socket(fileno=descriptor),
                self.admit,
                guest.allowance.delay,
            )
        else:
            self.admit(socket.socket(fileno=descriptor))

    def admit(
        self, sock: socket.socket, witnessed: Mapping[str, str] | None = None
    ) -> None:
        """Take over a connection from the guest."""
        # The guest may have rebooted. A dead connection ends once it is used.
        for session in self._sessions:
            session.ping()
        self.guest.allowance.spend(messages=1)
        if len(self._sessions) >= MOST_SESSIONS:
            self.guest.count_fault("too_many_connections")
            sock.close()
            return
        self._sessions.add(
            Session(self.guest, sock, witnessed or {}, self._sessions.discard)
        )

    def close(self, cause: str) -> None:
        for session in list(self._sessions):
            session.close(cause)
        if self._held is not None:
            self._held.close()
            self._held = None
