"""The hops in Neutron: the guest's route, and its security groups."""

from collections.abc import Iterable, Sequence
import ipaddress
import socket

from channelsvc.api.diagnosis.facts import Facts, openstack
from channelsvc.api.diagnosis.finding import Finding, failed, passed, unchecked
from channelsvc.model.base import listed
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.intent.kinds import Transport
from channelsvc.model.wire.probe import GuestPort, SecurityRule

# Neutron passes each of these to the guest in place of its own routes.
_ROUTE_OPTIONS = ("121", "classless-static-route", "classless_static_route")
# Where Linux's and Windows's source ports, and so the replies, may be.
_SOURCE_PORTS = 32768, 65535
_NUMBERS = {"tcp": socket.IPPROTO_TCP, "udp": socket.IPPROTO_UDP}


def route(facts: Facts) -> Finding:
    if facts.guest_unread:
        return unchecked(facts.guest_unread)
    if (port := facts.guest) is None:
        return failed(
            "the guest has no port on this network",
            "attach it, or diagnose the network that it is on",
            openstack(
                "server add network",
                facts.server_id or "SERVER",
                facts.binding.scope_id,
            ),
        )
    if fault := down(port):
        return fault
    if facts.binding.mode == "port":
        return _to_port(facts, port)
    return _to_link_local(facts, port)


def down(port: GuestPort) -> Finding | None:
    """Say why a port carries nothing, if so."""
    if not port.enabled:
        return failed(
            f"port {port.id} is disabled",
            "enable it",
            openstack("port set", "--enable", port.id),
        )
    if port.status != "ACTIVE" and port.vnic_type == "normal":
        return failed(
            f"port {port.id} is {port.status}",
            "start its server",
            openstack("server start", port.server_id or "SERVER"),
        )
    return None


def _to_port(facts: Facts, port: GuestPort) -> Finding:
    if not facts.addresses:
        return unchecked("the binding has no address yet")
    if any(_inside(x, s.cidr) for x in facts.addresses for s in port.subnets):
        return passed("the binding's address is on its subnet")
    rebind = facts.rebind(
        "--subnet", port.subnets[0].id if port.subnets else "SUBNET"
    )
    # Policy hides a subnet's segment, but Neutron gives each subnet a host
    # route to every subnet of the other segments.
    beyond = [cidr for subnet in port.subnets for cidr in subnet.host_routes]
    if facts.traits.segmented and any(
        _inside(each, cidr) for each in facts.addresses for cidr in beyond
    ):
        return failed(
            f"{listed(facts.addresses)} is on another segment of the routed "
            "network, and a binding serves only its own",
            "bind on the guest's subnet",
            rebind,
        )
    routed = [cidr for subnet in port.subnets for cidr in subnet.routed_to]
    if any(_inside(each, cidr) for each in facts.addresses for cidr in routed):
        return passed("a router joins its subnet to the binding's")
    return failed(
        f"no router joins the guest's subnet to {listed(facts.addresses)}",
        "add one, or bind on the guest's subnet",
        rebind,
    )


def _to_link_local(facts: Facts, port: GuestPort) -> Finding:
    port_mode = facts.switch("port")
    subnets = [each for each in port.subnets if ":" not in each.cidr]
    if not subnets:
        if LINK_LOCAL_IPV6 in facts.addresses:
            return passed(f"{LINK_LOCAL_IPV6} needs no route")
        return failed(
            f"the guest has no IPv4 address, and {LINK_LOCAL_IPV6} is not "
            "served",
            "give it one, or bind in port mode",
            port_mode,
        )
    # Under ML2/OVS a router serves the address, so a default route will do.
    routed = not port.on_ovn and any(each.has_router for each in subnets)
    if not (routed or any(each.enable_dhcp for each in subnets)):
        return failed(
            f"subnet {subnets[0].id} has no DHCP, so the guest gets no route "
            f"to {LINK_LOCAL_IPV4}",
            "enable DHCP and renew the guest's lease, or bind in port mode",
            openstack("subnet set", "--dhcp", subnets[0].id),
        )
    if not routed and any(
        each.report and each.report.cause == "isolated_subnet"
        for each in facts.host_states
    ):
        return failed(
            f"no router is the gateway of subnet {subnets[0].id}, and the "
            "DHCP agent lacks enable_isolated_metadata, so the guest gets no "
            f"route to {LINK_LOCAL_IPV4}",
            "attach the subnet to a router and renew the guest's lease, or "
            "bind in port mode",
            openstack("router add subnet", "ROUTER", subnets[0].id),
        )
    for option in _ROUTE_OPTIONS:
        routes = port.dhcp_options.get(option)
        if not (routed or routes is None or LINK_LOCAL_IPV4 in routes):
            return failed(
                f"the port's DHCP option {option} replaces Neutron's routes, "
                f"and has none to {LINK_LOCAL_IPV4}",
                "add one to the option or remove it, or bind in port mode",
                port_mode,
            )
    for subnet in subnets:
        hop = subnet.host_routes.get(destination := f"{LINK_LOCAL_IPV4}/32")
        if hop and hop not in (*subnet.neutron_addresses, "0.0.0.0"):
            return failed(
                f"a host route of subnet {subnet.id} sends {LINK_LOCAL_IPV4} "
                f"to {hop}, which is not one of Neutron's ports",
                "remove that route, and renew the guest's lease",
                openstack(
                    "subnet unset",
                    "--host-route",
                    f"destination={destination},gateway={hop}",
                    subnet.id,
                ),
            )
    if port.vnic_type != "normal":
        return Finding(
            "warning",
            f"a port of type {port.vnic_type} may not reach {LINK_LOCAL_IPV4}",
            "if it does not, bind in port mode",
            port_mode,
        )
    return passed(
        f"Neutron offers the guest a route to {LINK_LOCAL_IPV4}; whether the "
        "guest took it cannot be seen from outside"
    )


def security_group(facts: Facts) -> Finding:
    if (port := facts.guest) is None:
        return unchecked(facts.guest_unread or "there is no port")
    if not port.port_security:
        return passed("port security is off, so none applies")
    if not facts.sees_guest:
        return unchecked("its groups are another project's")
    if port.rules is None:
        return unchecked(
            "Neutron does not show the port's groups to the service",
            "an admin can open Neutron's policy get_security_group to it",
        )
    inbound = facts.channel.direction == "inbound"
    transports = facts.channel.kind.transports or ("tcp",)
    address = _dialled(facts, port)
    return by_groups(port, address, transports, facts.channel.ports, inbound)


def by_groups(
    port: GuestPort,
    address: str | None,
    transports: Sequence[Transport],
    numbers: Sequence[int],
    inbound: bool,
) -> Finding:
    """Check that a port's groups let it dial, or be dialled by, an address."""
    if not port.security_groups:
        return failed(
            f"port {port.id} is in no security group, so it can "
            f"{'receive' if inbound else 'send'} nothing",
            "put it in one",
            openstack("port set", "--security-group", "default", port.id),
        )
    if address is None:
        return unchecked("the binding has no address for the guest")
    opening, replies = "egress", "ingress"
    if inbound:
        opening, replies = replies, opening
    needs = [
        (opening, transport, (number, number))
        for transport in transports
        for number in numbers
    ]
    if not port.stateful:
        needs += [(replies, each, _SOURCE_PORTS) for each in transports]
    blocked, doubtful = [], False
    for direction, transport, ports in needs:
        fitting = [
            rule
            for rule in port.rules or ()
            if rule.direction == direction
            and _fits(rule, transport, ports, address)
        ]
        if not fitting:
            blocked.append((direction, transport, *ports))
        elif all(rule.remote_address_group_id for rule in fitting):
            doubtful = True
    if not blocked:
        if doubtful:
            return unchecked("it depends on an address group")
        way = "from" if inbound else "to"
        return passed(f"its groups allow traffic {way} {address}")
    return failed(
        f"no rule of the port's groups allows, for {address}: "
        + listed(
            [
                f"{direction} to {transport.upper()} port {low}"
                if direction == opening
                else f"{transport.upper()} replies, as stateless groups must"
                for direction, transport, low, _ in blocked
            ]
        ),
        "add a rule",
        add_rules(blocked, address, port.security_groups[0]),
    )


def add_rules(
    rules: Iterable[tuple[str, str, int, int]], address: str, group: str
) -> str:
    """:param rules: each one's direction, transport and range of ports."""
    return " && ".join(
        openstack(
            "security group rule create",
            f"--{direction}",
            *("--protocol", transport, "--dst-port", f"{low}:{high}"),
            *("--ethertype", _ethertype(address)),
            *("--remote-ip", str(ipaddress.ip_network(address))),
            group,
        )
        for direction, transport, low, high in rules
    )


def _dialled(facts: Facts, port: GuestPort) -> str | None:
    """Return the address that the guest would dial: IPv4 if it can."""
    addresses = facts.addresses
    if facts.binding.mode == "link_local":
        addresses = [LINK_LOCAL_IPV4, LINK_LOCAL_IPV6]
    families = {_ethertype(subnet.cidr) for subnet in port.subnets}
    usable = [each for each in addresses if _ethertype(each) in families]
    return min(usable, key=_ethertype, default=None)


def _fits(
    rule: SecurityRule,
    transport: Transport,
    ports: tuple[int, int],
    address: str,
) -> bool:
    # Neither Neutron's metadata port nor one of ours is in any group.
    return (
        rule.ethertype == _ethertype(address)
        and rule.protocol in (None, transport, str(_NUMBERS[transport]))
        and (rule.port_range_min or 1) <= ports[0]
        and ports[1] <= (rule.port_range_max or 65535)
        and rule.remote_group_id is None
        and _inside(address, rule.remote_ip_prefix or address)
    )


def _ethertype(address: str) -> str:
    return "IPv6" if ":" in address else "IPv4"


def _inside(address: str, cidr: str) -> bool:
    return ipaddress.ip_address(address) in ipaddress.ip_network(cidr, False)
