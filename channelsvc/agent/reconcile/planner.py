"""Decides what to change in the relay for one network. No I/O."""

from collections.abc import Container, Iterable, Iterator, Mapping
import dataclasses
from dataclasses import field

from channelsvc.agent.backends.addresses import narrowed
from channelsvc.agent.reconcile.legs import Leg, dialers
from channelsvc.agent.sites.site import Endpoint, Listener, Site, Use
from channelsvc.agent.sync import stored_network
from channelsvc.model.wire.plan import BindingPlan, ChannelPlan
from channelsvc.relay.api import messages

#: A namespace's name, a transport and a port. Unlike a listener, it stays the
#: same when the namespace is made again.
Opening = tuple[str, Use, int]


@dataclasses.dataclass(frozen=True, slots=True)
class DesiredBinding:
    """A binding, with what serving it on this host involves."""

    binding: BindingPlan
    channel: ChannelPlan
    sites: list[Site]
    #: False until the channel's backends, or HAProxy, are ready for guests.
    may_open: bool = True
    #: HAProxy may still apply settings that the channel no longer has.
    closed: bool = False
    #: HAProxy is about to load this version, and may still use the last.
    loading: bool = False
    #: Stands in where the relay has no ``backend_cidrs``. None means any.
    assumed_cidrs: tuple[str, ...] | None = None
    #: All that a saved plan may open. None means no restriction.
    only: Container[Opening] | None = None
    #: The guests that it leads to, if it is inbound.
    targets: tuple[messages.Target, ...] | None = None
    #: The binding whose listeners it uses, if several servers share them.
    shared_id: str | None = None

    @property
    def relay_id(self) -> str:
        """The id by which the relay knows it."""
        return self.shared_id or self.binding.id

    def listeners(self, site: Site) -> Iterator[Listener]:
        for each in self._listeners(site):
            if self.only is None or _opening(each) in self.only:
                yield each

    def _listeners(self, site: Site) -> Iterator[Listener]:
        binding_id = self.relay_id
        if self.targets is not None:
            yield from dialers(binding_id, site, self.targets)
        for transport in self.channel.kind.transports:
            use: Use = "named" if self.channel.hostnames else transport
            for port in self.channel.ports:
                if not site.reserved_for(
                    transport, port, self.channel.is_nova_metadata
                ):
                    for endpoint in site.endpoints:
                        yield Listener(binding_id, endpoint, use, port)


@dataclasses.dataclass(frozen=True, slots=True)
class DesiredNetwork:
    """What one network should have."""

    network_id: str
    #: False for a saved plan, which may be older than what the relay holds.
    fresh: bool
    bindings: list[DesiredBinding] = field(default_factory=list)
    #: Packed.
    callers: bytes = stored_network.pack(b"[]")
    cidrs: tuple[str, ...] = ()
    legs: list[Leg] = field(default_factory=list)
    #: The project that owns it, if the conductor says.
    project_id: str | None = None


@dataclasses.dataclass(slots=True)
class AppliedNetwork:
    """What the relay has been given of one network."""

    #: Packed. None when an earlier agent sent them.
    callers: bytes | None = None
    bindings: dict[str, messages.Binding] = field(default_factory=dict)
    listeners: set[Listener] = field(default_factory=set)
    project_id: str | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class HeldBinding:
    """A binding that a relay had, and where it listened for it."""

    binding: messages.Binding
    openings: set[Opening] = field(default_factory=set)


@dataclasses.dataclass(slots=True)
class Actions:
    """What to do about one network, in the order to do it."""

    network_id: str
    close: set[Listener] = field(default_factory=set)
    unbind: set[str] = field(default_factory=set)
    remove_network: bool = False
    callers: bytes | None = None
    bind: list[messages.Binding] = field(default_factory=list)
    open: set[Listener] = field(default_factory=set)
    #: It is sent with ``callers``.
    project_id: str | None = None


def plan(
    desired: DesiredNetwork,
    observed: AppliedNetwork | None,
    orphaned: Iterable[Listener] = (),
) -> Actions:
    """Return the fewest actions that turn ``observed`` into ``desired``.

    Until the plan is fresh they only add, except for closing ``orphaned``
    listeners: their namespace or device is gone, and they keep it alive.
    """
    applied = observed or AppliedNetwork()
    actions = Actions(desired.network_id, close=set(orphaned))
    if not (desired.bindings or desired.legs):
        actions.remove_network = desired.fresh and observed is not None
        return actions

    if observed is None or (
        desired.fresh
        and (applied.callers, applied.project_id)
        != (desired.callers, desired.project_id)
    ):
        actions.callers, actions.project_id = (
            desired.callers,
            desired.project_id,
        )
    listeners: set[Listener] = set()
    served = {x.relay_id: x for x in desired.bindings if not x.closed}
    for wanted in served.values():
        binding = _for_relay(desired, wanted)
        before, held = applied.bindings.get(binding.id), applied.listeners
        if before and desired.fresh:
            reached = before.backend_cidrs
            reached = wanted.assumed_cidrs if reached is None else reached
            if narrowed(reached, binding.backend_cidrs) and wanted.loading:
                # Until HAProxy has reloaded, a guest could connect again.
                binding = _also_reaching(binding, reached)
            elif narrowed(reached, binding.backend_cidrs):
                # Any connection may lead outside the delegation, even to a
                # backend that is no longer listed. So the binding starts anew.
                actions.unbind.add(binding.id)
                actions.close |= {
                    x for x in held if x.binding_id == binding.id
                }
                before, held = None, set()
        if before is None or (desired.fresh and before != binding):
            actions.bind.append(binding)
        needed = {
            each for site in wanted.sites for each in wanted.listeners(site)
        }
        listeners |= needed
        # HAProxy's last version may reach more than the relay is told.
        unsure = wanted.loading and binding.backend_cidrs is not None
        if wanted.may_open and not unsure:
            actions.open |= needed - held
    for leg in desired.legs:
        before = applied.bindings.get(leg.binding.id)
        if before is None or (desired.fresh and before != leg.binding):
            actions.bind.append(leg.binding)
        listeners |= leg.listeners
        actions.open |= leg.listeners - applied.listeners
    if desired.fresh:
        actions.close |= applied.listeners - listeners
        actions.unbind |= (
            applied.bindings.keys()
            - served.keys()
            - {leg.binding.id for leg in desired.legs}
        )
    return actions


def held(networks: Iterable[AppliedNetwork]) -> dict[str, HeldBinding]:
    """Return what a relay has now, by binding, for ``still_open``."""
    found = {}
    for network in networks:
        for binding in network.bindings.values():
            found[binding.id] = HeldBinding(binding)
        for listener in network.listeners:
            found[listener.binding_id].openings.add(_opening(listener))
    return found


def still_open(
    saved: DesiredNetwork, inherited: Mapping[str, HeldBinding]
) -> DesiredNetwork:
    """Leave out of a saved plan what a relay has since lost or had changed."""
    kept = []
    for each in saved.bindings:
        binding = _for_relay(saved, each)
        bare = dataclasses.replace(binding, backend_cidrs=None)
        found = inherited.get(binding.id)
        if found and found.binding in (binding, bare):
            kept.append(dataclasses.replace(each, only=found.openings))
    legs = []
    for leg in saved.legs:
        found = inherited.get(leg.binding.id)
        if found and found.binding == leg.binding:
            own = (x for x in leg.listeners if _opening(x) in found.openings)
            legs.append(leg._replace(listeners=frozenset(own)))
    return dataclasses.replace(saved, bindings=kept, legs=legs)


def plan_routes(
    site: Site, bound: bool, fresh: bool
) -> Mapping[Endpoint, bool]:
    """Return the routes to add (True) to a router's site, or to remove."""
    if site.kind != "qrouter":
        return {}
    wanted = set(site.endpoints if bound else ())
    changes = dict.fromkeys(wanted - set(site.routes), True)
    for route in set(site.routes) - wanted:
        # A standby must drop its routes even while no conductor answers.
        if fresh or route not in site.endpoints:
            changes[route] = False
    return changes


def _opening(listener: Listener) -> Opening:
    return listener.endpoint.namespace, listener.transport, listener.port


def _also_reaching(
    binding: messages.Binding, cidrs: tuple[str, ...] | None
) -> messages.Binding:
    if cidrs is not None:
        cidrs = tuple(sorted({*cidrs, *(binding.backend_cidrs or ())}))
    return dataclasses.replace(binding, backend_cidrs=cidrs)


def _for_relay(
    desired: DesiredNetwork, wanted: DesiredBinding
) -> messages.Binding:
    binding, cidrs = wanted.binding, wanted.channel.allowed_cidrs
    return messages.Binding(
        id=wanted.relay_id,
        channel_id=wanted.channel.id,
        network_id=desired.network_id,
        port_ids=tuple(binding.port_ids) or None,
        # Routers can reach a port of ours from other networks.
        source_cidrs=desired.cidrs if binding.mode == "port" else None,
        backend_cidrs=None if cidrs is None else tuple(cidrs),
        targets=wanted.targets,
    )
