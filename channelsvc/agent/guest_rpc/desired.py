"""Works out from the plan which guests the bridge should serve. No I/O."""

from collections.abc import Iterator, Mapping
import dataclasses

from channelsvc.agent.sync.stored_network import CALLERS, StoredNetwork
from channelsvc.bridge import protocol
from channelsvc.model.intent import kinds
from channelsvc.model.intent.rpc import RpcSettings
from channelsvc.model.wire.plan import BindingPlan, ChannelPlan, NetworkPlan

_NO_ALIAS = (
    "the channel now uses {alias}; bind each server again, with an alias"
)


@dataclasses.dataclass(frozen=True, slots=True)
class RpcBinding:
    """One binding of an rpc channel."""

    binding: BindingPlan
    channel_revision: int
    rpc: RpcSettings
    guests: tuple[protocol.Guest, ...] = ()
    #: Why it can have no guests.
    fault: str = ""


def bindings(
    stored: StoredNetwork, channels: Mapping[str, ChannelPlan]
) -> Iterator[RpcBinding]:
    """Yield the rpc bindings of a network, or of a directly bound server."""
    plan = stored.plan
    for binding in plan.bindings:
        channel = channels[binding.channel_id]
        if not isinstance(channel.kind, kinds.Rpc):
            continue
        rpc = channel.kind.rpc
        if binding.alias is None and rpc.needs_alias:
            yield RpcBinding(binding, channel.revision, rpc, fault=_NO_ALIAS)
            continue
        policy = _policy(channel, rpc)
        guests = tuple(
            _guest(binding, rpc, policy, instance_id, plan)
            for instance_id in _instances(binding, stored.callers)
        )
        yield RpcBinding(binding, channel.revision, rpc, guests)


def _instances(binding: BindingPlan, callers: bytes) -> list[str]:
    if binding.server_id is not None:
        return [binding.server_id]
    return sorted(
        {
            caller.instance_id
            for caller in CALLERS.validate_json(callers)
            if caller.instance_id is not None
            and not caller.holder
            and (not binding.port_ids or caller.port_id in binding.port_ids)
        }
    )


def _policy(channel: ChannelPlan, rpc: RpcSettings) -> protocol.Policy:
    from_guest = rpc.guest_context_keys
    return protocol.Policy(
        tuple(rpc.casts),
        tuple(rpc.calls),
        {topic: tuple(names) for topic, names in rpc.guest_casts.items()},
        tuple(rpc.context_keys),
        channel.limits.rate_per_guest,
        channel.limits.bytes_per_second_per_guest,
        None if from_guest is None else tuple(from_guest),
        {topic: tuple(names) for topic, names in rpc.guest_calls.items()}
        or None,
    )


def _guest(
    binding: BindingPlan,
    rpc: RpcSettings,
    policy: protocol.Policy,
    instance_id: str,
    scope: NetworkPlan,
) -> protocol.Guest:
    topic = rpc.topic_of(instance_id, binding.alias)
    if pins := rpc.pins_of(instance_id, binding.alias):
        policy = dataclasses.replace(policy, pinned_arguments=pins)
    return protocol.Guest(
        binding_id=binding.id,
        channel_id=binding.channel_id,
        instance_id=instance_id,
        link=binding.link or "network",
        bus=rpc.bus,
        exchange=rpc.exchange,
        topic=topic,
        policy=policy,
        servers=tuple(sorted({instance_id, binding.alias or instance_id})),
        owns_topic=topic != rpc.topic,
        network_id=None if binding.link else scope.id,
        project_id=scope.project_id if binding.link else None,
    )
