"""Decides what to change in the relay for one network. No I/O."""

from collections.abc import Iterable, Iterator, Mapping
import dataclasses
from dataclasses import field

from channelsvc.agent.sites.site import Endpoint, Listener, Site
from channelsvc.model.wire.plan import BindingPlan, ChannelPlan
from channelsvc.relay.api import messages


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

    def listeners(self, site: Site) -> Iterator[Listener]:
        binding_id = self.binding.id
        for transport in self.channel.kind.transports:
            for port in self.channel.ports:
                if not site.reserved_for(transport, port):
                    for endpoint in site.endpoints:
                        yield Listener(binding_id, endpoint, transport, port)


@dataclasses.dataclass(frozen=True, slots=True)
class DesiredNetwork:
    """What one network should have."""

    network_id: str
    #: False for a saved plan, which may be older than what the relay holds.
    fresh: bool
    bindings: list[DesiredBinding] = field(default_factory=list)
    callers: bytes = b"[]"
    cidrs: tuple[str, ...] = ()


@dataclasses.dataclass(slots=True)
class AppliedNetwork:
    """What the relay has been given of one network."""

    #: None when an earlier agent sent them.
    callers: bytes | None = None
    bindings: dict[str, messages.Binding] = field(default_factory=dict)
    listeners: set[Listener] = field(default_factory=set)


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
    if not desired.bindings:
        actions.remove_network = desired.fresh and observed is not None
        return actions

    if observed is None or (
        desired.fresh and applied.callers != desired.callers
    ):
        actions.callers = desired.callers
    listeners: set[Listener] = set()
    served = [each for each in desired.bindings if not each.closed]
    for wanted in served:
        binding = _for_relay(desired, wanted.binding)
        before = applied.bindings.get(binding.id)
        if before is None or (desired.fresh and before != binding):
            actions.bind.append(binding)
        needed = {
            each for site in wanted.sites for each in wanted.listeners(site)
        }
        listeners |= needed
        if wanted.may_open:
            actions.open |= needed - applied.listeners
    if desired.fresh:
        actions.close |= applied.listeners - listeners
        actions.unbind = applied.bindings.keys() - {
            wanted.binding.id for wanted in served
        }
    return actions


def still_open(
    saved: DesiredNetwork, held: Mapping[str, messages.Binding]
) -> DesiredNetwork:
    """Leave out of a saved plan what a relay has since lost or had changed."""
    kept = [
        each
        for each in saved.bindings
        if held.get(each.binding.id) == _for_relay(saved, each.binding)
    ]
    return dataclasses.replace(saved, bindings=kept)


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


def _for_relay(
    desired: DesiredNetwork, binding: BindingPlan
) -> messages.Binding:
    return messages.Binding(
        id=binding.id,
        channel_id=binding.channel_id,
        network_id=desired.network_id,
        port_ids=tuple(binding.port_ids) or None,
        # Routers can reach a port of ours from other networks.
        source_cidrs=desired.cidrs if binding.mode == "port" else None,
    )
