"""Port mode: which addresses may be asked for, and switching a binding."""

import ipaddress
import logging

import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.db.intent import bindings, opt_outs
from channelsvc.db.observed import networks, placements
from channelsvc.model import errors
from channelsvc.model.intent.binding import (
    LINK_LOCAL_IPV4,
    Binding,
    BindingSpec,
)
from channelsvc.model.observed.network import Network, Subnet
from channelsvc.model.observed.traits import Traits
from channelsvc.policies import binding as policy
from channelsvc.rpc import conductor

LOG = logging.getLogger(__name__)

_CHOOSE = "choose another, or leave it out to be given a free one"


def ask_neutron(
    context: RequestContext, network_id: str, address: str | None
) -> str:
    """Return why Neutron would refuse an address, if it is known to.

    The inventory lacks unbound ports and Neutron's own. Call this outside
    any transaction.
    """
    if not address or context.resources.conf.inventory.driver != "neutron":
        return ""
    with context.reading() as connection:
        network = networks.summary(connection, network_id)
    if not (network and context.access.may(policy.CREATE, network.project_id)):
        return ""
    try:
        return context.resources.conductor.check_address(network_id, address)
    except conductor.Unavailable as error:
        # The binding's status will say so, if Neutron does refuse it.
        LOG.warning("Could not check an address on %s: %s", network_id, error)
        return ""


def check_address(
    connection: sa.Connection, spec: BindingSpec, refusal: str
) -> None:
    """Refuse a subnet or an address that a binding's port could not have.

    :param refusal: what :func:`ask_neutron` returned.
    """
    if not (spec.subnet_id or spec.ip_address):
        return
    network = networks.get(connection, spec.scope_id)
    # If the subnets are hidden, the binding's status will say so.
    if not (network and Traits.from_anchors(network.anchors).subnets_hidden):
        _check_subnets(spec, network.subnets if network else [])
    if address := spec.ip_address:
        if network and _held_by_guest(network, address):
            refusal = "is in use on the network"
        elif _held_by_binding(connection, spec):
            refusal = "is in use by another channel's binding"
        if refusal:
            raise errors.AddressInUse(
                f"ip_address: {address} {refusal}; {_CHOOSE}"
            )


def switch(
    context: RequestContext, binding: Binding, spec: BindingSpec, refusal: str
) -> None:
    """Move a binding to the mode of ``spec``. The caller must then resolve."""
    connection = context.connection
    if spec.mode == "port":
        if placements.find(connection, [binding.id]):
            raise errors.Conflict(
                "mode: the binding's earlier port is still being removed; "
                "try again in a moment"
            )
        check_address(connection, spec, refusal)
    # Left by unbinding a mandatory rule's port.
    opt_outs.remove(connection, binding.scope_id, binding.channel_id)
    context.uow.edit_bindings(
        "update",
        [binding],
        mode=spec.mode,
        subnet_id=spec.subnet_id,
        ip_address=spec.ip_address,
        mode_by_rule=False,
    )


def _check_subnets(spec: BindingSpec, subnets: list[Subnet]) -> None:
    gateways = [each.gateway_ip for each in subnets]
    if spec.subnet_id:
        subnets = [each for each in subnets if each.id == spec.subnet_id]
        if not subnets:
            raise errors.Invalid(
                f"subnet_id: {spec.subnet_id} is not a subnet of network "
                f"{spec.scope_id}"
            )
    if not spec.ip_address:
        return
    address = ipaddress.ip_address(spec.ip_address)
    cidrs = [ipaddress.ip_network(each.cidr) for each in subnets]
    cidr = next((each for each in cidrs if address in each), None)
    if cidr is None:
        listed = ", ".join(map(str, cidrs)) or "it has none"
        raise errors.Invalid(
            f"ip_address: {address} is outside the network's subnets "
            f"({listed})"
        )
    # A point-to-point subnet reserves neither end.
    has_ends = cidr.num_addresses > 2
    if spec.ip_address in gateways:
        what = f"the gateway of subnet {cidr}, which a router needs"
    elif has_ends and address == cidr.network_address:
        what = f"the network address of subnet {cidr}"
    elif has_ends and cidr.version == 4 and address == cidr.broadcast_address:
        what = f"the broadcast address of subnet {cidr}"
    elif spec.ip_address == LINK_LOCAL_IPV4:
        what = "the metadata service's address"
    else:
        return
    raise errors.Invalid(f"ip_address: {address} is {what}; {_CHOOSE}")


def _held_by_guest(network: Network, address: str) -> bool:
    """A pair of one address is a virtual IP. A wider one is for routing."""
    alone = str(ipaddress.ip_network(address))
    return any(
        address in port.fixed_ips
        or any(pair.cidr == alone for pair in port.address_pairs)
        for port in network.ports
    )


def _held_by_binding(connection: sa.Connection, spec: BindingSpec) -> bool:
    others = [
        each
        for each in bindings.on_networks(connection, [spec.scope_id])
        if each.mode == "port" and each.decision != "rejected"
    ]
    placed = placements.find(connection, [each.id for each in others])
    held = {each.ip_address for each in others} | {
        address.partition("/")[0]
        for each in placed.values()
        if each.port
        for address in each.port.addresses
    }
    return spec.ip_address in held
