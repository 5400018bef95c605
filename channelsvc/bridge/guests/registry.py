"""Every guest that this bridge serves. It lives on the event loop."""

import asyncio
import dataclasses
import logging
import os
import socket

from channelsvc.bridge import protocol
from channelsvc.bridge.guests import relay_header
from channelsvc.bridge.guests.guest import Guest, Shared, Tally
from channelsvc.bridge.guests.links import Links

LOG = logging.getLogger(__name__)

_HEADER_TIMEOUT = 10


class Switchboard:
    """Carries out the agent's changes, and places the relay's connections."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._guests: dict[str, Links] = {}
        #: The guests on the network link, by channel, network and instance.
        self._dialling: dict[tuple[str | None, ...], Links] = {}
        self._arrivals: set[asyncio.Task[None]] = set()

    def apply(self, change: protocol.Change) -> None:
        for key in change.removed:
            self._remove(key, "the guest is no longer served on this host")
        for spec in change.guests:
            if spec.unsupported:
                LOG.error("Closing %s for its %r", spec.key, spec.unsupported)
            if links := self._guests.get(spec.key):
                old = links.guest.spec
                if dataclasses.replace(old, policy=spec.policy) == spec:
                    links.guest.set_policy(spec.policy)
                    continue
                self._remove(spec.key, "the guest's topic or bus was changed")
            links = self._guests[spec.key] = Links(Guest(spec, self._shared))
            if spec.link == "network" and not links.guest.barred:
                self._dialling[_origin(spec)] = links

    def attach(self, key: str, descriptor: int) -> None:
        """Give a guest a copy of a descriptor."""
        links = self._guests.get(key)
        if (
            not links
            or links.guest.barred
            or links.guest.spec.link in ("network", None)
        ):
            raise ValueError(f"guest {key} takes no link")
        links.attach(os.dup(descriptor))

    def state(self) -> protocol.State:
        shared = self._shared
        return protocol.State(
            os.getpid(),
            {
                key: links.guest.state(links.attached)
                for key, links in self._guests.items()
            },
            {
                name: protocol.BusState(each.bus.connected, each.exchanges)
                for name, each in shared.sections.items()
            },
            _copy(shared.messages),
            _copy(shared.faults),
            protocol.CAPABILITIES,
        )

    def arrive(self, sock: socket.socket) -> None:
        """Take over a connection from the relay."""
        task = self._shared.loop.create_task(self._place(sock))
        self._arrivals.add(task)
        task.add_done_callback(self._arrivals.discard)

    def close(self) -> None:
        for task in self._arrivals:
            task.cancel()
        for key in list(self._guests):
            self._remove(key, "the bridge was stopped")

    async def _place(self, sock: socket.socket) -> None:
        with sock:
            sock.setblocking(False)
            try:
                async with asyncio.timeout(_HEADER_TIMEOUT):
                    identity = await relay_header.read_identity(sock)
            except (OSError, ValueError) as error:
                LOG.warning("Dropped a connection from the relay: %r", error)
                return
            names = ("id", "network_id", "instance_id")
            # An unknown guest dials again, by when the agent may have told us.
            if links := self._dialling.get(tuple(map(identity.get, names))):
                links.admit(socket.socket(fileno=sock.detach()), identity)

    def _remove(self, key: str, cause: str) -> None:
        if links := self._guests.pop(key, None):
            origin = _origin(links.guest.spec)
            if self._dialling.get(origin) is links:
                del self._dialling[origin]
            links.close(cause)
            links.guest.close()


def _origin(spec: protocol.Guest) -> tuple[str | None, ...]:
    return spec.channel_id, spec.network_id, spec.instance_id


def _copy(tally: Tally) -> dict[str, dict[str, int]]:
    return {channel_id: dict(counts) for channel_id, counts in tally.items()}
