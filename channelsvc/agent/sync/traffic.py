"""Summarises the data plane's counters as usage and backend health. No I/O."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.model.wire.operation import Operation, Presence, Reach
from channelsvc.model.wire.report import BackendHealth
from channelsvc.relay.api import messages


class Counts(NamedTuple):
    """The fields of ``report.Usage``, at a tenth of its size."""

    active_connections: int
    connections: int
    refused: int
    bytes_from_guests: int
    bytes_to_guests: int


class Traffic(NamedTuple):
    """One sample of a host's usage and backend health."""

    #: By binding.
    usage: dict[str, Counts]
    #: By channel.
    health: dict[str, list[BackendHealth]]
    #: The usage of other bindings has not changed since the last sample.
    partial: bool = False


class Operations(NamedTuple):
    """One sample of whether a host's bindings get through."""

    by_channel: dict[str, Reach | None]
    #: The bindings whose own traffic has fared otherwise.
    by_binding: dict[str, Reach]
    #: The bindings that refuse guests for their identity.
    refusing: frozenset[str] = frozenset()
    #: For channels that are not listed.
    default: Reach = "untried"
    #: By rpc binding.
    guests: Mapping[str, Presence] = {}

    def of(self, binding_id: str, channel_id: str) -> Operation:
        shared = self.by_channel.get(channel_id, self.default)
        reach = self.by_binding.get(binding_id, shared)
        guest = self.guests.get(binding_id)
        return Operation(reach, binding_id in self.refusing, guest)


def by_backend(
    counters: messages.Counters,
) -> dict[tuple[str, str, int | None, str | None], messages.BackendHealth]:
    """Index backends' health by channel, address, port and Neutron port."""
    return {
        (each.channel_id, each.address, each.port, each.port_id): each
        for each in counters.backends
    }


def summarise(
    channels: Iterable[ResolvedChannel],
    counters: messages.Counters,
    http_health: Mapping[str, list[BackendHealth]],
) -> Traffic:
    """Count UDP flows as connections, and list backends by their ``name``."""
    usage = {
        binding_id: Counts(
            each.open_connections + each.open_flows,
            each.connections + each.flows,
            sum(each.refused.values()),
            each.bytes_from_guests,
            each.bytes_to_guests,
        )
        for binding_id, each in counters.bindings.items()
    }
    seen = by_backend(counters)
    health = {}
    for channel in channels:
        plan = channel.plan
        found = {
            (each.host, each.port): each
            for each in http_health.get(plan.id, ())
        }
        for backend in plan.undrained_backends:
            probes = [
                seen[key]
                for address in channel.addresses[backend.name]
                if (key := (plan.id, address, backend.port, backend.port_id))
                in seen
            ]
            fault = channel.errors.get(backend.name)
            if probes or fault:
                healthy = any(probe.healthy for probe in probes)
                found[backend.name, backend.port] = BackendHealth(
                    host=backend.name,
                    port=backend.port,
                    healthy=healthy,
                    detail="" if healthy else fault or probes[0].detail,
                )
        health[plan.id] = list(found.values())
    return Traffic(usage, health, counters.partial)
