"""What a relay can enforce, and closing whatever it cannot.

A relay that ignored an unknown setting might ignore a restriction. So each
relay lists the fields and values that it knows, as ``codec`` terms, and
whatever uses another is left out, along with all that depends on it.
"""

from collections.abc import Callable, Container, Iterable, Sequence
import dataclasses
import itertools
import logging
import os
from typing import Any

from channelsvc.host import codec, paths
from channelsvc.relay.api import connections, messages, snapshot

LOG = logging.getLogger(__name__)

_REQUESTS = (
    messages.RelayUpdate,
    messages.AddListeners,
    messages.SetTunnelListener,
    connections.GetConnections,
    snapshot.Sessions,
    snapshot.Handshakes,
)
OURS = frozenset(codec.terms(_REQUESTS))
#: The first release sends no list. This is what it knows; never edit it.
RELEASED = frozenset(
    paths.read(os.path.join(os.path.dirname(__file__), "first_release.txt"))
    .decode()
    .split()
)


class UnsupportedFilter:
    """Strips a series of messages of what one relay cannot enforce."""

    def __init__(self, known: Iterable[str] | None = OURS) -> None:
        """:param known: the relay's terms. None stands for ``RELEASED``."""
        self._missing = OURS.difference(RELEASED if known is None else known)
        self._channels: dict[str, str] = {}
        self._networks: dict[str, str] = {}
        self._bindings: dict[str, str] = {}
        self._tags: dict[str, str] = {}

    @property
    def closed(self) -> dict[str, str]:
        """Each id or listener tag that was left out, and the term at fault."""
        return self._channels | self._networks | self._bindings | self._tags

    @property
    def takes_tunnels(self) -> bool:
        return "TunnelListener.key" not in self._missing

    @property
    def serves_catalogue(self) -> bool:
        return "Channel.catalogue" not in self._missing

    @property
    def lists_connections(self) -> bool:
        return "GetConnections.channel_id" not in self._missing

    def log_closed(self) -> None:
        for name, term in self.closed.items():
            LOG.error("Closed %s: the relay cannot enforce %r", name, term)

    def update(self, update: messages.RelayUpdate) -> messages.RelayUpdate:
        """Turn each unsupported record into a removal of that record."""
        for missing, field, strip in _DISPENSABLE:
            if missing in self._missing:
                records: Any = tuple(map(strip, getattr(update, field)))
                update = dataclasses.replace(update, **{field: records})
        for channel in update.channels:
            if term := self._unsupported(channel):
                self._channels[channel.id] = term
        for network in update.networks:
            if term := self._unsupported(network):
                self._networks[network.id] = term
        for binding in update.bindings:
            if term := (
                self._unsupported(binding)
                or self._channels.get(binding.channel_id)
                or self._networks.get(binding.network_id)
            ):
                self._bindings[binding.id] = term
        return dataclasses.replace(
            update,
            channels=_without(update.channels, self._channels),
            networks=_without(update.networks, self._networks),
            bindings=_without(update.bindings, self._bindings),
            removed_channels=(*update.removed_channels, *self._channels),
            removed_networks=(*update.removed_networks, *self._networks),
            removed_bindings=(*update.removed_bindings, *self._bindings),
        )

    def keeps(self, listener: messages.Listener) -> bool:
        """Tell whether the relay can enforce a listener and its binding."""
        inherited = self._bindings.get(listener.binding_id)
        if term := inherited or self._unsupported(listener):
            self._tags[listener.tag] = term
        return not term

    def handover(self, message: Any, descriptors: Sequence[int]) -> Any:
        """Return what to keep of a handover's message, and of its sockets."""
        kept: list[Any] = []
        sockets: list[int] = []
        match message:
            case messages.RelayUpdate():
                return self.update(message), []
            case messages.AddListeners(listeners):
                for each, own in snapshot.pair(listeners, descriptors):
                    if self.keeps(each):
                        kept.append(each)
                        sockets += own
                return messages.AddListeners(tuple(kept)), sockets
            case snapshot.Sessions(sessions):
                for session, own in snapshot.pair(sessions, descriptors):
                    closed = session.tag in self._tags
                    if not (closed or self._unsupported(session)):
                        kept.append(session)
                        sockets += own
                return snapshot.Sessions(tuple(kept)), sockets
            case snapshot.HandoverComplete(counters):
                backends = tuple(
                    each
                    for each in counters.backends
                    if each.channel_id not in self._channels
                )
                counters = dataclasses.replace(counters, backends=backends)
                for binding_id in self._bindings:
                    counters.bindings.pop(binding_id, None)
                message = snapshot.HandoverComplete(counters)
        return message, descriptors

    def _unsupported(self, record: Any) -> str | None:
        """Return a term that a record uses and the relay does not know."""
        used = codec.terms_used(record) if self._missing else ()
        unknown = (term for term in used if term in self._missing)
        return record.unsupported or next(unknown, None)


def _without(records: Iterable[Any], ids: Container[str]) -> tuple[Any, ...]:
    return tuple(each for each in records if each.id not in ids)


def _without_drained(channel: messages.Channel) -> messages.Channel:
    kept = [not each.drain for each in channel.backends]
    check = channel.health_check
    if check and check.hosts:
        hosts = tuple(itertools.compress(check.hosts, kept))
        check = dataclasses.replace(check, hosts=hosts)
    backends = tuple(itertools.compress(channel.backends, kept))
    return dataclasses.replace(channel, backends=backends, health_check=check)


def _without_check_hosts(channel: messages.Channel) -> messages.Channel:
    if channel.health_check is None:
        return channel
    check = dataclasses.replace(channel.health_check, hosts=None)
    return dataclasses.replace(channel, health_check=check)


def _without_holders(network: messages.Network) -> messages.Network:
    callers = tuple(each for each in network.callers if not each.holder)
    return dataclasses.replace(network, callers=callers)


def _clearing(name: str) -> Callable[[Any], Any]:
    return lambda record: dataclasses.replace(record, **{name: None})


#: What a relay can do without: the term that it lacks, the field of an update
#: that is affected, and how to strip each record there. They apply in order.
_DISPENSABLE: tuple[tuple[str, str, Callable[[Any], Any]], ...] = (
    # It restricts nothing.
    ("Binding.backend_cidrs", "bindings", _clearing("backend_cidrs")),
    # A relay keeps the connections of a backend that is removed.
    ("Channel.backends.drain", "channels", _without_drained),
    # The probes name an address instead.
    ("Channel.health_check.hosts", "channels", _without_check_hosts),
    # It only says whose share a network uses.
    ("Network.project_id", "networks", _clearing("project_id")),
    # Only the catalogue shows a listing.
    ("Channel.catalogue", "channels", _clearing("listing")),
    # Only channels that this relay closes would use them.
    ("Network.callers.holder", "networks", _without_holders),
)
