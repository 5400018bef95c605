"""The registry of all the guests that this bridge serves."""

import asyncio
import dataclasses
import logging
import os
import socket

from channelsvc.bridge import protocol
from channelsvc.bridge.guests import relay_header
from channelsvc.bridge.guests.guest import Counters, Guest, GuestContext
from channelsvc.bridge.guests.links import Links
from channelsvc.host import meter

LOG = logging.getLogger(__name__)

_HEADER_TIMEOUT = 10


class GuestRegistry:
    """Applies the agent's updates, and routes the relay's connections."""

    def __init__(self, context: GuestContext) -> None:
        self._context = context
        self._guests: dict[str, Links] = {}
        self._had_guests = False
        #: The guests on the network link, by channel, network and instance.
        self._network_guests: dict[tuple[str | None, ...], Links] = {}
        self._accepting: set[asyncio.Task[None]] = set()
        #: The guests that were removed since ``take_usage``.
        self._removed: list[Guest] = []

    def apply(self, update: protocol.BridgeUpdate) -> None:
        for key in update.removed:
            self._remove(key, "the guest is no longer served on this host")
        for spec in update.guests:
            self._had_guests = True
            if spec.unsupported:
                LOG.error("Closing %s for its %r", spec.key, spec.unsupported)
            if links := self._guests.get(spec.key):
                old = links.guest.spec
                # An upgrade adds the project, which must not cut the link.
                kept = dataclasses.replace(
                    old, policy=spec.policy, project_id=spec.project_id
                )
                if kept == spec:
                    links.guest.set_policy(spec.policy)
                    continue
                self._remove(spec.key, "the guest's topic or bus was changed")
            links = self._guests[spec.key] = Links(Guest(spec, self._context))
            if spec.link == "network" and not links.guest.rejected:
                self._network_guests[_network_key(spec)] = links

    def attach(self, key: str, descriptor: int) -> None:
        """Give a guest a copy of a descriptor."""
        links = self._guests.get(key)
        if (
            not links
            or links.guest.rejected
            or links.guest.spec.link in ("network", None)
        ):
            raise ValueError(f"guest {key} takes no link")
        links.attach(os.dup(descriptor))

    def state(self) -> protocol.State:
        context = self._context
        return protocol.State(
            os.getpid(),
            {
                key: links.guest.state(links.attached, links.connected)
                for key, links in self._guests.items()
            },
            {
                name: protocol.BusState(each.connected, each.exchanges)
                for name, each in context.buses.items()
            },
            _copy(context.messages),
            _copy(context.faults),
            protocol.CAPABILITIES,
            self._had_guests,
        )

    def take_usage(self) -> tuple[meter.Tally, ...]:
        """Return the traffic since the last call, but for the relay's part."""
        guests, self._removed = self._removed, []
        guests += (links.guest for links in self._guests.values())
        return meter.take(x.tally for x in guests if x.spec.link != "network")

    def accept_from_relay(self, sock: socket.socket) -> None:
        """Take over a connection from the relay."""
        task = self._context.loop.create_task(self._route(sock))
        self._accepting.add(task)
        task.add_done_callback(self._accepting.discard)

    def close(self) -> None:
        for task in self._accepting:
            task.cancel()
        for key in list(self._guests):
            self._remove(key, "the bridge was stopped")

    async def _route(self, sock: socket.socket) -> None:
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
            if links := self._network_guests.get(
                tuple(map(identity.get, names))
            ):
                links.admit(socket.socket(fileno=sock.detach()), identity)

    def _remove(self, key: str, cause: str) -> None:
        if links := self._guests.pop(key, None):
            origin = _network_key(links.guest.spec)
            if self._network_guests.get(origin) is links:
                del self._network_guests[origin]
            links.close(cause)
            links.guest.close()
            self._removed.append(links.guest)


def _network_key(spec: protocol.Guest) -> tuple[str | None, ...]:
    return spec.channel_id, spec.network_id, spec.instance_id


def _copy(counters: Counters) -> dict[str, dict[str, int]]:
    return {
        channel_id: dict(counts) for channel_id, counts in counters.items()
    }
