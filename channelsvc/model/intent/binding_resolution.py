"""Decides which bindings a network has, and which get their ports.

Every change that affects a network calls :func:`resolve`, so rules, opt-outs
and port conflicts are decided in one place, whatever the order of events.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
import dataclasses
from typing import Any

from channelsvc.model.intent import history
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel
from channelsvc.model.intent.kinds import Transport
from channelsvc.model.intent.rule import Rule
from channelsvc.model.observed.network import NetworkSummary

#: One port of a network's link-local address, or one name on that port.
Claim = tuple[Transport, int] | tuple[Transport, int, str]

#: Neutron's metadata service uses this port of the link-local address,
#: and only a channel that stands in for it may do so too.
METADATA: tuple[Transport, int] = ("tcp", 80)

_UNRESTRICTED: Mapping[str, Any] = {
    "decision": "approved",
    "rejection_reason": "",
    "port_ids": [],
    "server_id": None,
    "alias": None,
}


@dataclasses.dataclass(frozen=True)
class ClaimConflict:
    """A port that a binding needs, and cannot have."""

    claim: Claim
    #: The binding that has the port; None if Neutron does.
    holder: Binding | None

    @property
    def port(self) -> str:
        port = f"{self.claim[0].upper()} port {self.claim[1]}"
        return f"{self.claim[2]} on {port}" if len(self.claim) == 3 else port

    def describe(self, channel_name: str | None = None) -> str:
        if self.holder is None:
            return f"{self.port} belongs to Neutron's metadata service"
        named = f"{channel_name!r} " if channel_name else ""
        return (
            f"{self.port} is taken by binding {self.holder.id} of channel "
            f"{named}({self.holder.channel_id})"
        )


@dataclasses.dataclass
class BindingChanges:
    """The bindings that a resolution created, changed or deleted."""

    created: list[Binding] = dataclasses.field(default_factory=list)
    updated: list[Binding] = dataclasses.field(default_factory=list)
    deleted: list[Binding] = dataclasses.field(default_factory=list)
    #: Every binding on those networks that lacks its ports, by id.
    conflicts: dict[str, ClaimConflict] = dataclasses.field(
        default_factory=dict
    )


def _needed_ports(
    binding: Binding, channel: Channel, held: Mapping[Claim, str]
) -> list[Claim]:
    """Return the ports that a binding needs on the link-local address."""
    if (
        binding.mode != "link_local"
        or binding.decision == "rejected"
        or binding.network_id is None
    ):
        return []
    if channel.unreadable:
        return [claim for claim in held if held[claim] == binding.id]
    if names := channel.claimed_names:
        return [("tcp", port, x) for port in channel.ports for x in names]
    return [
        (transport, port)
        for port in channel.ports
        for transport in channel.kind.transports
    ]


def resolve(
    network: NetworkSummary,
    bindings: Sequence[Binding],
    rules: Iterable[Rule],
    opted_out: Collection[str],
    channels: Mapping[str, Channel],
    held: Mapping[Claim, str],
    changes: BindingChanges,
    needs_port_mode: bool = False,
) -> dict[Claim, str]:
    """Add to ``changes`` what a network needs; return each port's holder.

    :param bindings: those that it has, oldest first.
    :param rules: those whose channel its project may use, oldest first.
    :param opted_out: the channels that its owner does not want from rules.
    :param held: the claims so far; a holder keeps its ports if it can.
    :param needs_port_mode: guests cannot reach the link-local address.
    """
    wanted: dict[str, Rule] = {}
    unreadable_rules, automatic = set(), set()
    for rule in sorted(rules, key=lambda rule: not rule.mandatory):
        if rule.unreadable:
            unreadable_rules.add(rule.id)
        elif rule.matches(network) and (
            rule.mandatory or rule.channel_id not in opted_out
        ):
            wanted.setdefault(rule.channel_id, rule)
            # An opt-out keeps even a mandatory rule from making a port, or
            # the network could never be deleted.
            if rule.mode == "auto" and rule.channel_id not in opted_out:
                automatic.add(rule.channel_id)
    kept = []
    taken_over = set()
    for binding in bindings:
        match = wanted.get(binding.channel_id)
        if binding.channel_id in taken_over:
            continue  # Another binding of its channel now serves everyone.
        if binding.by_server_rule:
            if not (match and match.mandatory):
                wanted.pop(binding.channel_id, None)
                kept.append(binding)
            continue
        if match and match.mandatory and _unapproved_port(binding):
            continue  # The rule makes its own, on the link-local address.
        wanted.pop(binding.channel_id, None)
        if match and match.mandatory:
            taken_over.add(binding.channel_id)
        if match or binding.rule_id is None:
            kept.append(
                _updated(binding, _fields_set_by(match, binding, network))
            )
        elif binding.rule_id in unreadable_rules:
            kept.append(binding)
    kept += [
        Binding(
            channel_id=rule.channel_id,
            network_id=network.id,
            project_id=network.project_id,
            decision="approved",
            rule_id=rule.id,
            mandatory=rule.mandatory,
            **history.new(),
        )
        for rule in wanted.values()
        if not channels[rule.channel_id].unreadable
    ]

    kept = [
        each
        if each.unreadable
        else _with_mode(each, each.channel_id in automatic, needs_port_mode)
        for each in kept
    ]

    claims, conflicts = _assign_ports(kept, channels, held)
    before = {binding.id: binding for binding in bindings}
    for binding in kept:
        conflict = conflicts.get(binding.id)
        # Without its channel's ports, an old conflict cannot be ruled out.
        if conflict or not channels[binding.channel_id].unreadable:
            binding = _updated(
                binding, {"conflict": conflict and conflict.describe()}
            )
        if (old := before.pop(binding.id, None)) is None:
            changes.created.append(binding)
        elif old is not binding:
            changes.updated.append(binding.revised())
    changes.deleted += before.values()
    changes.conflicts |= conflicts
    return claims


def _fields_set_by(
    rule: Rule | None, binding: Binding, network: NetworkSummary
) -> dict[str, Any]:
    """Return the fields of a binding that its matching rule, if any, sets."""
    fields: dict[str, Any] = {
        "project_id": network.project_id,
        "mandatory": bool(rule and rule.mandatory),
    }
    if rule and binding.rule_id:
        fields["rule_id"] = rule.id
    if rule and rule.mandatory:
        # Otherwise a tenant could evade it by binding first and admitting no
        # port.
        fields |= _UNRESTRICTED
        widened = _updated(binding, _UNRESTRICTED) is not binding
        if widened and binding.mode == "link_local":
            # The rule widened it, so it must be deleted with the rule.
            fields["rule_id"] = rule.id
    return fields


def _with_mode(
    binding: Binding, automatic: bool, needs_port_mode: bool
) -> Binding:
    """Return a binding in the mode that the rules give it.

    One that a rule moved to a port stays there while the rule's mode is
    ``auto``, since its guests have been given the port's address.
    """
    if not (automatic and (binding.rule_id or binding.mandatory)):
        if binding.mode_by_rule:
            back = {"mode": "link_local", "mode_by_rule": False}
            return _updated(binding, back)
    elif needs_port_mode and binding.mode == "link_local":
        return _updated(binding, {"mode": "port", "mode_by_rule": True})
    return binding


def _unapproved_port(binding: Binding) -> bool:
    return binding.mode == "port" and binding.decision != "approved"


def _updated(binding: Binding, fields: Mapping[str, Any]) -> Binding:
    if all(getattr(binding, name) == fields[name] for name in fields):
        return binding
    return binding.model_copy(update=fields)


def _first_conflict(
    needs: Iterable[Claim], holders: Mapping[Claim, Binding | None]
) -> ClaimConflict | None:
    """Names on one port clash if equal, and each with the whole port."""
    by_port = {claim[:2]: holder for claim, holder in holders.items()}
    for need in needs:
        port = need[:2]
        for claim in need, port:
            if claim in holders:
                return ClaimConflict(claim, holders[claim])
        if need == port and port in by_port:
            return ClaimConflict(port, by_port[port])
    return None


def _assign_ports(
    bindings: Sequence[Binding],
    channels: Mapping[str, Channel],
    held: Mapping[Claim, str],
) -> tuple[dict[Claim, str], dict[str, ClaimConflict]]:
    needs = {
        binding.id: _needed_ports(binding, channels[binding.channel_id], held)
        for binding in bindings
    }

    def rank(binding: Binding) -> tuple[bool, bool, bool]:
        holds = all(held.get(need) == binding.id for need in needs[binding.id])
        # When their holder is deleted, shared ports stay with the channel.
        shared = binding.shares_network and not binding.conflict
        return not binding.mandatory, not holds, not shared

    holders: dict[Claim, Binding | None] = {}
    conflicts = {}
    # The channels that hold their ports for several servers' bindings.
    sharing = set()
    for binding in sorted(bindings, key=rank):
        if binding.shares_network and binding.channel_id in sharing:
            continue
        channel = channels[binding.channel_id]
        ports = {need[:2] for need in needs[binding.id]}
        stands_in = channel.is_nova_metadata and not channel.hostnames
        # An unreadable channel needs only the ports that it was once given.
        if METADATA in ports and not (stands_in or channel.unreadable):
            conflicts[binding.id] = ClaimConflict(METADATA, None)
        elif conflict := _first_conflict(needs[binding.id], holders):
            conflicts[binding.id] = conflict
            # Its guests still ask for the names that it had, so adding one
            # that is taken must not leave those free for anybody.
            holders |= {
                need: binding
                for need in needs[binding.id]
                if len(need) == 3 and held.get(need) == binding.id
                if not _first_conflict([need], holders)
            }
        elif needs[binding.id]:
            holders |= dict.fromkeys(needs[binding.id], binding)
            if binding.shares_network:
                sharing.add(binding.channel_id)
    claims = {claim: holder.id for claim, holder in holders.items() if holder}
    return claims, conflicts
