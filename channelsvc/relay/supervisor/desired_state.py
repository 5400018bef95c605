"""The state that the agent asked for, from which a worker can be rebuilt."""

from collections.abc import Iterable, Iterator, Sequence
import dataclasses
import re
from typing import Any, TypeVar
import zlib

from channelsvc.host import codec, framing
from channelsvc.host.framing import Rejected
from channelsvc.relay.api import messages
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.admission import policy

Record = TypeVar("Record", messages.Channel, messages.Binding)
#: A message, and the descriptors that go with it.
Command = tuple[messages.RelayUpdate | messages.AddListeners, list[int]]

# Ids travel in TLVs, some joined by "|". Five must fit in 255 bytes.
_ID = re.compile(r"[!-{}~]{1,64}")
_NETWORKS_PER_UPDATE = 12
_FIXED_FIELDS = ("protocol", "direction", "backend_of")


@dataclasses.dataclass(slots=True)
class _Network:
    """What is held of one network."""

    id: str
    #: Its message, compressed: it is large, and is seldom needed.
    packed: bytes
    binding_ids: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()


class DesiredState:
    """Channels, networks, bindings and a copy of each listening socket."""

    def __init__(self) -> None:
        self.channels: dict[str, messages.Channel] = {}
        self.networks: dict[str, _Network] = {}
        self.bindings: dict[str, messages.Binding] = {}
        #: By tag: its binding's id, and then its descriptors.
        self.listeners: dict[str, tuple[Any, ...]] = {}
        #: How many descriptors the listeners have in all.
        self.descriptors = 0
        self.had_bindings = False
        # The few listeners that have more to them than a tag and a binding.
        self._special: dict[str, messages.Listener] = {}

    def listener(self, tag: str) -> messages.Listener:
        plain = messages.Listener(tag, self.listeners[tag][0])
        return self._special.get(tag, plain)

    def network_of(self, tag: str) -> str:
        return self.bindings[self.listeners[tag][0]].network_id

    def resolve(self, update: messages.RelayUpdate) -> messages.RelayUpdate:
        """Return an update less its no-ops, plus its cascading removals.

        :raises Rejected: if any part of it is invalid.
        """
        channels = self.channels.keys() & update.removed_channels
        networks = self.networks.keys() & update.removed_networks
        bindings = self.bindings.keys() & update.removed_bindings
        if channels:
            every = self.bindings.values()
            bindings.update(x.id for x in every if x.channel_id in channels)
        for network_id in networks:
            bindings.update(self.networks[network_id].binding_ids)
        tags = self.listeners.keys() & update.removed_listeners
        for network_id in {self.bindings[x].network_id for x in bindings}:
            own = self.networks[network_id].tags
            tags.update(x for x in own if self.listeners[x][0] in bindings)
        resolved = messages.RelayUpdate(
            channels=_changed(update.channels, self.channels, channels),
            networks=tuple(
                each
                for each in {n.id: n for n in update.networks}.values()
                if each.id in networks
                or each.id not in self.networks
                or self.networks[each.id].packed != _compress(each)
            ),
            bindings=_changed(update.bindings, self.bindings, bindings),
            removed_channels=tuple(channels),
            removed_networks=tuple(networks),
            removed_bindings=tuple(bindings),
            removed_listeners=tuple(tags),
        )
        try:
            self._check(resolved)
        except ValueError as error:
            raise Rejected(str(error)) from error
        return resolved

    def commit(self, resolved: messages.RelayUpdate) -> None:
        """Store an update that ``resolve`` returned."""
        thinned = set()
        for tag in resolved.removed_listeners:
            thinned.add(self.network_of(tag))
            _, *descriptors = self.listeners.pop(tag)
            self._special.pop(tag, None)
            self.descriptors -= len(descriptors)
            framing.close_all(descriptors)
        for binding_id in resolved.removed_bindings:
            thinned.add(self.bindings.pop(binding_id).network_id)
        for held in map(self.networks.__getitem__, thinned):
            held.tags = tuple(x for x in held.tags if x in self.listeners)
            held.binding_ids = tuple(
                x for x in held.binding_ids if x in self.bindings
            )
        for network_id in resolved.removed_networks:
            del self.networks[network_id]
        for channel_id in resolved.removed_channels:
            del self.channels[channel_id]
        for channel in resolved.channels:
            self.channels[channel.id] = channel
        for network in resolved.networks:
            new = _Network(network.id, _compress(network))
            self.networks.setdefault(network.id, new).packed = new.packed
        for binding in resolved.bindings:
            self.had_bindings = True
            self._store_binding(binding)

    def add_listener(self, listener: messages.Listener, *own: int) -> None:
        """Store a listener of a known binding, whose tag is not in use."""
        binding, tag = self.bindings[listener.binding_id], listener.tag
        self.listeners[tag] = (binding.id, *own)
        if listener != self.listener(tag):
            self._special[tag] = listener
        self.descriptors += len(own)
        self.networks[binding.network_id].tags += (tag,)

    def replay(self, network_ids: Iterable[str]) -> Iterator[Command]:
        """Yield the messages that give an empty relay these networks."""
        yield messages.RelayUpdate(channels=tuple(self.channels.values())), []
        held = [self.networks[each] for each in network_ids]
        for some in framing.chunks(held, _NETWORKS_PER_UPDATE):
            update = messages.RelayUpdate(
                networks=tuple(_expand(each.packed) for each in some),
                bindings=tuple(
                    self.bindings[x] for each in some for x in each.binding_ids
                ),
            )
            yield update, []
            tags = [tag for each in some for tag in each.tags]
            for batch in framing.chunks(tags, messages.LISTENERS_PER_MESSAGE):
                yield self.add_command(batch)

    def add_command(self, tags: Sequence[str]) -> Command:
        """Return the message that adds some of the listeners."""
        message = messages.AddListeners(tuple(map(self.listener, tags)))
        return message, [x for tag in tags for x in self.listeners[tag][1:]]

    def _store_binding(self, binding: messages.Binding) -> None:
        """Store a binding, sharing the copies of ids that are already held."""
        network = self.networks[binding.network_id]
        old = self.bindings.get(binding.id)
        binding = dataclasses.replace(
            binding,
            id=(old or binding).id,
            channel_id=self.channels[binding.channel_id].id,
            network_id=network.id,
        )
        self.bindings[binding.id] = binding
        if old is None:
            network.binding_ids += (binding.id,)

    def _check(self, resolved: messages.RelayUpdate) -> None:
        for channel in resolved.channels:
            _check_channel(channel)
            old = self.channels.get(channel.id, channel)
            replaced = channel.id in resolved.removed_channels
            for name in () if replaced else _FIXED_FIELDS:
                if getattr(old, name) != getattr(channel, name):
                    raise ValueError(
                        f"channel {channel.id} changes its {name}"
                    )
        for network in resolved.networks:
            _check_ids(network.id)
            for caller in network.callers:
                ids = (caller.project_id, caller.port_id, caller.instance_id)
                _check_ids(*filter(None, ids))
            policy.index_callers(network)
            if any(each.holder for each in network.callers):
                policy.index_callers(network, holders=True)
        self._check_bindings(resolved)

    def _check_bindings(self, resolved: messages.RelayUpdate) -> None:
        # Whether each id that the update mentions exists after it.
        channels = dict.fromkeys(resolved.removed_channels, False)
        channels.update((channel.id, True) for channel in resolved.channels)
        networks = dict.fromkeys(resolved.removed_networks, False)
        networks.update((network.id, True) for network in resolved.networks)
        removed = set(resolved.removed_bindings)
        for binding in resolved.bindings:
            policy.AdmissionPolicy(binding)
            for target in binding.targets or ():
                _check_target(target)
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


def _changed(
    records: Iterable[Record], stored: dict[str, Record], removed: set[str]
) -> tuple[Record, ...]:
    """Return the last record of each id, unless it is stored already."""
    latest = {each.id: each for each in records}.values()
    return tuple(x for x in latest if x.id in removed or stored.get(x.id) != x)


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
    amounts: list[float | None] = [*dataclasses.astuple(channel.limits)]
    for backend in channel.backends:
        addresses.pack(backend.address)
        ports += [] if backend.port is None else [backend.port]
        amounts.append(backend.weight)
        for route in backend.routes or ():
            addresses.pack(route.address)
            ports += [route.port, route.guest_port]
        tunnelled = (backend.port_id, backend.network_id, backend.routes)
        if any(each is not None for each in tunnelled):
            _check_ids(backend.port_id or "", backend.network_id or "")
            if "udp" in channel.protocol:
                raise ValueError(f"channel {channel.id} cannot tunnel UDP")
    if channel.direction and (channel.protocol != "tcp" or channel.backends):
        raise ValueError(
            f"inbound channel {channel.id} must be tcp, with no backends"
        )
    if not all(0 < port < 65536 for port in ports):
        raise ValueError(f"channel {channel.id} has a port out of range")
    if check := channel.health_check:
        amounts.append(check.interval)
        if not check.path.startswith("/"):
            raise ValueError(f"{check.path!r:.80} is not a path to probe")
    if not all(each is None or 0 < each < 2**63 for each in amounts):
        raise ValueError(
            f"channel {channel.id} has a weight, a limit or an interval that "
            "is not positive"
        )


def _check_target(target: messages.Target) -> None:
    ids = (target.project_id, target.instance_id)
    _check_ids(target.port_id, *filter(None, ids))
    addresses.pack(target.address)
    for mac in target.macs:
        addresses.pack_mac(mac)


def _compress(network: messages.Network) -> bytes:
    return zlib.compress(codec.encode(network), 1)


def _expand(packed: bytes) -> messages.Network:
    return codec.decode(zlib.decompress(packed), [messages.Network])
