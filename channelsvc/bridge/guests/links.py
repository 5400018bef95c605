"""The descriptors and connections that lead to one guest."""

from collections.abc import Mapping
import socket

from channelsvc.bridge.acceptor import Acceptor
from channelsvc.bridge.guests.guest import Guest
from channelsvc.bridge.guests.pipe import Pipe
from channelsvc.bridge.guests.session import Session

#: Enough for a guest agent, its workers and a notifier or two.
MAX_SESSIONS = 8


class Links:
    """Everything that arrives on these links is taken to be from the guest."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self._sessions: set[Session] = set()
        self._endpoint: Acceptor | Pipe | None = None

    @property
    def attached(self) -> bool:
        if self.guest.spec.link == "virtio_serial":
            return bool(self._sessions)
        return self._endpoint is not None

    @property
    def connected(self) -> bool:
        return any(each.established for each in self._sessions)

    def attach(self, descriptor: int) -> None:
        """Take over a descriptor from the agent."""
        self.close("the guest's link was replaced")
        guest = self.guest
        if guest.spec.link == "pipe":
            self._endpoint = Pipe(guest, descriptor)
        elif guest.spec.link == "unix":
            self._endpoint = Acceptor(
                guest.context.loop,
                socket.socket(fileno=descriptor),
                self.admit,
                guest.rate_limiter.delay,
            )
        else:
            self.admit(socket.socket(fileno=descriptor))

    def admit(
        self, sock: socket.socket, identity: Mapping[str, str] | None = None
    ) -> None:
        """Take over a connection from the guest."""
        # The guest may have rebooted. A dead connection ends once it is used.
        for session in self._sessions:
            session.ping()
        self.guest.rate_limiter.spend(messages=1)
        if len(self._sessions) >= MAX_SESSIONS:
            self.guest.count_fault("too_many_connections")
            sock.close()
            return
        self._sessions.add(
            Session(self.guest, sock, identity or {}, self._sessions.discard)
        )

    def close(self, cause: str) -> None:
        for session in list(self._sessions):
            session.close(cause)
        if self._endpoint is not None:
            self._endpoint.close()
            self._endpoint = None
