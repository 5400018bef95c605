"""What the agent asked for, from which any worker can be made again."""

import collections
from collections.abc import Iterable, Iterator
import dataclasses
import os
import re
import zlib

from channelsvc.host import codec, framing
from channelsvc.host.framing import Rejected
from channelsvc.relay.api import messages
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.admission import policy

# Ids travel in TLVs, some joined by "|". Five must fit in 255 bytes.
_ID = re.compile(r"[!-{}~]{1,64}")
_NETWORKS_PER_CHANGE = 50


class Desired:
    """Channels, networks, bindings and a copy of each listening socket."""

    def __init__(self) -> None:
        self.channels: dict[str, messages.Channel] = {}
        #: Compressed: they are most of the state, and are seldom needed.
        self.networks: dict[str, bytes] = {}
        self.bindings: dict[str, messages.Binding] = {}
        self.listeners: dict[str, tuple[messages.Listener, int]] = {}
        self._channel_bindings = _Index()
        self._network_bindings = _Index()
        self._binding_tags = _Index()

    def network_of(self, tag: str) -> str:
        return self.bindings[self.listeners[tag][0].binding_id].network_id

    def spell_out(self, change: messages.RelayUpdate) -> messages.RelayUpdate:
        """Return just what a change alters, with all that it takes along.

        :raises Rejected: if any part of it is wrong.
        """
        channels = self.channels.keys() & change.removed_channels
        networks = self.networks.keys() & change.removed_networks
        bindings = self.bindings.keys() & change.removed_bindings
        bindings |= self._channel_bindings.under(channels)
        bindings |= self._network_bindings.under(networks)
        tags = self.listeners.keys() & change.removed_listeners
        tags |= self._binding_tags.under(bindings)
        exact = messages.RelayUpdate(
            channels=tuple(
                each
                for each in {c.id: c for c in change.channels}.values()
                if each.id in channels or self.channels.get(each.id) != each
            ),
            networks=tuple(
                each
                for each in {n.id: n for n in change.networks}.values()
                if each.id in networks
                or each.id not in self.networks
                or self.networks[each.id] != _compress(each)
            ),
            bindings=tuple(
                each
                for each in {b.id: b for b in change.bindings}.values()
                if each.id in bindings or self.bindings.get(each.id) != each
            ),
            removed_channels=tuple(channels),
            removed_networks=tuple(networks),
            removed_bindings=tuple(bindings),
            removed_listeners=tuple(tags),
        )
        try:
            self._check(exact)
        except ValueError as error:
            raise Rejected(str(error)) from error
        return exact

    def record(self, exact: messages.RelayUpdate) -> None:
        """Take a change that ``spell_out`` returned."""
        for tag in exact.removed_listeners:
            listener, descriptor = self.listeners.pop(tag)
            self._binding_tags.remove(listener.binding_id, tag)
            os.close(descriptor)
        for binding_id in exact.removed_bindings:
            binding = self.bindings.pop(binding_id)
            self._channel_bindings.remove(binding.channel_id, binding_id)
            self._network_bindings.remove(binding.network_id, binding_id)
        for network_id in exact.removed_networks:
            del self.networks[network_id]
        for channel_id in exact.removed_channels:
            del self.channels[channel_id]
        for channel in exact.channels:
            self.channels[channel.id] = channel
        for network in exact.networks:
            self.networks[network.id] = _compress(network)
        for binding in exact.bindings:
            self.bindings[binding.id] = binding
            self._channel_bindings.add(binding.channel_id, binding.id)
            self._network_bindings.add(binding.network_id, binding.id)

    def add_listener(self, listener: messages.Listener, fileno: int) -> None:
        self.listeners[listener.tag] = (listener, fileno)
        self._binding_tags.add(listener.binding_id, listener.tag)

    def replay(
        self, network_ids: Iterable[str]
    ) -> Iterator[
        tuple[messages.RelayUpdate | messages.AddListeners, list[int]]
    ]:
        """Yield the messages that build these networks up from nothing."""
        yield messages.RelayUpdate(channels=tuple(self.channels.values())), []
        wanted = list(network_ids)
        for start in range(0, len(wanted), _NETWORKS_PER_CHANGE):
            some = wanted[start : start + _NETWORKS_PER_CHANGE]
            bindings = self._network_bindings.under(some)
            change = messages.RelayUpdate(
                networks=tuple(_expand(self.networks[each]) for each in some),
                bindings=tuple(self.bindings[each] for each in bindings),
            )
            yield change, []
            held = [
                self.listeners[t] for t in self._binding_tags.under(bindings)
            ]
            for first in range(0, len(held), framing.MAX_DESCRIPTORS):
                batch = held[first : first + framing.MAX_DESCRIPTORS]
                listeners, descriptors = zip(*batch, strict=True)
                yield messages.AddListeners(listeners), list(descriptors)

    def _check(self, exact: messages.RelayUpdate) -> None:
        for channel in exact.channels:
            _check_channel(channel)
            old = self.channels.get(channel.id, channel)
            replaced = channel.id in exact.removed_channels
            if old.protocol != channel.protocol and not replaced:
                raise ValueError(f"channel {channel.id} changes its protocol")
        for network in exact.networks:
            _check_ids(network.id)
            for caller in network.callers:
                ids = (caller.project_id, caller.port_id, caller.instance_id)
                _check_ids(*filter(None, ids))
            policy.index(network)
        self._check_bindings(exact)

    def _check_bindings(self, exact: messages.RelayUpdate) -> None:
        # Whether each id that the change mentions is there after it.
        channels = dict.fromkeys(exact.removed_channels, False)
        channels.update((channel.id, True) for channel in exact.channels)
        networks = dict.fromkeys(exact.removed_networks, False)
        networks.update((network.id, True) for network in exact.networks)
        removed = set(exact.removed_bindings)
        for binding in exact.bindings:
            policy.Gate(binding)
            ends = (binding.channel_id, binding.network_id)
            if not (
                channels.get(ends[0], ends[0] in self.channels)
                and networks.get(ends[1], ends[1] in self.networks)
            ):
                raise ValueError(
                    f"binding {binding.id} needs channel {ends[0]} and "
                    f"network {ends[1]}; send them with it or before it"
                )
            was = self.bindings.get(binding.id, binding)
            moved = (was.channel_id, was.network_id) != ends
            if moved and binding.id not in removed:
                raise ValueError(
                    f"binding {binding.id} changes its channel or network"
                )


class _Index:
    """The ids that depend on each id."""

    def __init__(self) -> None:
        self._children: dict[str, dict[str, None]] = collections.defaultdict(
            dict
        )

    def add(self, parent: str, child: str) -> None:
        self._children[parent][child] = None

    def remove(self, parent: str, child: str) -> None:
        del self._children[parent][child]
        if not self._children[parent]:
            del self._children[parent]

    def under(self, parents: Iterable[str]) -> set[str]:
        return {
            child for each in parents for child in self._children.get(each, ())
        }


def _check_ids(*ids: str) -> None:
    for each in ids:
        if not _ID.fullmatch(each):
            raise ValueError(
                f"{each!r:.80} is not an id: use 1 to 64 printable ASCII "
                "characters, with no space or '|'"
            )


def _check_channel(channel: messages.Channel) -> None:
    _check_ids(channel.id)
    ports = list(channel.ports)
    amounts: list[float | None] = []
    for backend in channel.backends:
        addresses.pack(backend.address)
        ports += [] if backend.port is None else [backend.port]
        amounts.append(backend.weight)
    if not all(0 < port < 65536 for port in ports):
        raise ValueError(f"channel {channel.id} has a port out of range")
    if check := channel.health_check:
        amounts.append(check.interval)
        if not check.path.startswith("/"):
            raise ValueError(f"{check.path!r:.80} is not a path to probe")
    amounts += dataclasses.astuple(channel.limits)
    if not all(each is None or 0 < each < 2**63 for each in amounts):
        raise ValueError(
            f"channel {channel.id} has a weight, a limit or an interval that "
            "is not positive"
        )


def _compress(network: messages.Network) -> bytes:
    return zlib.compress(codec.encode(network), 1)


def _expand(packed: bytes) -> messages.Network:
    return codec.decode(zlib.decompress(packed), [messages.Network])
