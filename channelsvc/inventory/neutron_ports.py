"""What Neutron's ports say about senders, sites and hosts. No I/O."""

from collections.abc import Collection, Iterable, Sequence
import contextlib
from typing import Any

from channelsvc.model import text
from channelsvc.model.observed.metadata_port import MetadataPort, host_anchor
from channelsvc.model.observed.network import (
    AddressPair,
    Port,
    Subnet,
    device_anchor,
    namespace_anchor,
)

Json = dict[str, Any]

FIELDS = (
    "id",
    "network_id",
    "project_id",
    "status",
    "mac_address",
    "fixed_ips",
    "allowed_address_pairs",
    "port_security_enabled",
    "device_id",
    "device_owner",
    "binding:host_id",
    "binding:profile",
    "binding:vif_type",
    "binding:vif_details",
    "binding:vnic_type",
)

# "virtual" is OVN's holder of an address that other ports send from.
_NOT_PLUGGED = ("unbound", "binding_failed", "virtual")
ROUTER_OWNERS = (
    "network:router_interface",
    "network:router_interface_distributed",
    "network:ha_router_replicated_interface",
)
SUBPORT_OWNER = "trunk:subport"
# Unless these are offloaded, OVN serves them from a chassis of its choosing.
_EXTERNAL = ("direct", "direct-physical", "macvtap", "baremetal")
# Neutron cuts device names to this length.
_DEVICE_NAME = 14
# The longest host name that Neutron stores.
_HOST_NAME = 255


def is_bound(port: Json) -> bool:
    return port["binding:vif_type"] not in _NOT_PLUGGED


def is_filtered(port: Json) -> bool:
    # Without the port security extension, Neutron filters every port.
    return (
        port.get("port_security_enabled", True) is True
        and port.get("binding:vnic_type", "normal") == "normal"
    )


def can_send(port: Json) -> bool:
    """Tell whether a port is a guest's, and may be sending."""
    owner: str = port["device_owner"]
    # Some releases never mark a trunk's subports as bound.
    return not owner.startswith("network:") and (
        is_bound(port) or owner == SUBPORT_OWNER
    )


def is_unbound_bare_metal(port: Json) -> bool:
    """Tell whether a port is a deployed node's, though its binding failed.

    Ironic's flat interface leaves it so, unless networking-baremetal runs.
    """
    return (
        port.get("binding:vnic_type") == "baremetal"
        and port["binding:vif_type"] == "binding_failed"
        and bool(port["binding:host_id"])
        and not port["device_owner"].startswith("network:")
        and not can_send(port)
    )


def claimed_server(port: Json) -> str | None:
    """Return the server that a port says it belongs to."""
    if port["device_owner"].startswith("compute:"):
        with contextlib.suppress(ValueError):
            return text.uuid(port["device_id"])
    return None


def sender(port: Json, instance_id: str | None, pending: bool) -> Port:
    """Describe a port that can send."""
    known = Port(
        id=port["id"],
        project_id=_project(port),
        fixed_ips=[each["ip_address"] for each in port["fixed_ips"]],
        filtered=is_filtered(port),
        instance_id=instance_id,
        instance_pending=pending,
        host=_host(port),
    )
    try:
        return Port(
            **known.model_dump(exclude={"mac_address", "address_pairs"}),
            host=known.host,
            mac_address=port["mac_address"],
            address_pairs=[
                AddressPair(
                    cidr=pair["ip_address"],
                    mac_address=pair.get("mac_address"),
                )
                for pair in port.get("allowed_address_pairs") or []
            ],
        )
    except ValueError:
        # Tenants write these. A spelling that only Neutron understands must
        # neither hide the port nor stop its network from being updated.
        return known.model_copy(update={"filtered": False})


def _host(port: Json) -> str | None:
    """Return the host whose own sites reach a port, if it is a plain VM's."""
    plain = port.get("binding:vnic_type", "normal") == "normal"
    return (port["binding:host_id"] or None) if plain else None


def _project(port: Json) -> str | None:
    with contextlib.suppress(ValueError):
        return text.project_id(port["project_id"] or "")
    return None


def anchors(network_id: str, ports: Sequence[Json]) -> list[str]:
    """Return every site that Neutron may make, whichever its backend."""
    return [
        namespace_anchor(f"ovnmeta-{network_id}"),
        namespace_anchor(f"qdhcp-{network_id}"),
        *(
            device_anchor(f"qr-{port['id']}"[:_DEVICE_NAME])
            for port in ports
            if port["device_owner"] in ROUTER_OWNERS
        ),
    ]


def switch_hosts(port: Json) -> list[str]:
    """Return the hosts on whose switch a guest's port is, or soon will be."""
    kind = port.get("binding:vnic_type", "normal")
    profile = port.get("binding:profile") or {}
    capabilities = profile.get("capabilities")
    offloaded = isinstance(capabilities, list) and "switchdev" in capabilities
    # A remote-managed port is on its SmartNIC's switch, and not its host's.
    elsewhere = kind == "remote-managed" or (
        kind in _EXTERNAL and not offloaded
    )
    if elsewhere or not (can_send(port) and port["binding:host_id"]):
        return []
    target = profile.get("migrating_to")
    if isinstance(target, str) and 0 < len(target) <= _HOST_NAME:
        return [port["binding:host_id"], target]
    return [port["binding:host_id"]]


def metadata_anchors(
    network: Json,
    subnets: Sequence[Subnet],
    ports: Sequence[Json],
    subport_hosts: Iterable[str] = (),
) -> list[str]:
    """Return what hosts need to plug a network's metadata port under OVN.

    :param subport_hosts: the ``switch_hosts`` of its subports' parents.
    """
    lengths = {each.id: each.cidr.partition("/")[2] for each in subnets}
    # A network's owner can make a look-alike, and then neither is plugged.
    own = [
        port
        for port in ports
        if port["device_owner"] == "network:distributed"
        and port["device_id"] == f"ovnmeta-{network['id']}"
        and not is_bound(port)
    ]
    if len(own) != 1:
        return []
    hosts = set(subport_hosts).union(*map(switch_hosts, ports))
    metadata = MetadataPort(
        id=own[0]["id"],
        mac_address=own[0]["mac_address"],
        mtu=network.get("mtu"),
        addresses=sorted(
            f"{each['ip_address']}/{lengths[each['subnet_id']]}"
            for each in own[0]["fixed_ips"]
            if each["subnet_id"] in lengths
        ),
    )
    return metadata.as_anchors(network["id"]) + sorted(
        host_anchor(host, network["id"]) for host in hosts
    )


def ovn_hosts(ports: Sequence[Json]) -> tuple[list[str], list[str]]:
    """Return the hosts with a VM under OVN, and those with none running."""
    guests = [port for port in _virtual_machines(ports) if bound_by_ovn(port)]
    hosts = {port["binding:host_id"] for port in guests}
    running = {
        port["binding:host_id"]
        for port in guests
        if port["status"] == "ACTIVE"
    }
    return sorted(hosts), sorted(hosts - running)


def link_local_fault(
    subnets: Sequence[Subnet],
    ports: Sequence[Json],
    diverting_hosts: Collection[str],
) -> str:
    """Say why no guest could reach the link-local address, if that is sure.

    :param diverting_hosts: those that run the ``metadata_path`` extension.
    """
    owners = {port["device_owner"] for port in ports}
    guests = _virtual_machines(ports)
    has_ovn_metadata = "network:distributed" in owners
    on_ovn = _on_ovn(ports)
    # Under ML2/OVS a router serves the address too, even to static guests.
    routed = not on_ovn and not owners.isdisjoint(ROUTER_OWNERS)
    if subnets and not routed and not any(s.enable_dhcp for s in subnets):
        cause = "no subnet of the network has DHCP; enable it, or"
    elif on_ovn and not has_ovn_metadata:
        cause = "Neutron's metadata service is off on the network;"
    elif guests and all(
        port["binding:host_id"] in diverting_hosts for port in guests
    ):
        cause = "Neutron's metadata_path extension diverts it;"
    else:
        return ""
    return (
        f"guests cannot reach the link-local address, because {cause} bind "
        "in port mode"
    )


def has_router(
    subnet_id: str, gateway_ip: str | None, ports: Sequence[Json]
) -> bool:
    """Tell whether a router is a subnet's gateway, or else it is isolated."""
    return any(
        (each["subnet_id"], each["ip_address"]) == (subnet_id, gateway_ip)
        for port in ports
        if port["device_owner"] in ROUTER_OWNERS
        for each in port["fixed_ips"]
    )


def unrouted_subnets(
    subnets: Sequence[Subnet], ports: Sequence[Json]
) -> tuple[str, str]:
    """Return a network's ``isolated_subnet`` and ``static_subnet`` traits.

    A subnet counts only if one of its guests has no better subnet.
    """
    on_ovn = _on_ovn(ports)
    routers = [x for x in ports if x["device_owner"] in ROUTER_OWNERS]
    ipv4 = {each.id: each for each in subnets if ":" not in each.cidr}
    routed = {
        key
        for key, each in ipv4.items()
        if not on_ovn and has_router(key, each.gateway_ip, routers)
    }
    isolated, static = set(), set()
    for port in filter(can_send, ports):
        own = {each["subnet_id"] for each in port["fixed_ips"]} & ipv4.keys()
        if own & routed:
            continue
        if leased := {ipv4[key].cidr for key in own if ipv4[key].enable_dhcp}:
            isolated |= leased
        else:
            static |= {ipv4[key].cidr for key in own}
    if on_ovn or not routers:
        isolated.clear()  # One site serves every subnet that has DHCP.
    return min(isolated, default=""), min(static, default="")


def _on_ovn(ports: Sequence[Json]) -> bool:
    return any(
        port["device_owner"] == "network:distributed" for port in ports
    ) or any(map(bound_by_ovn, _virtual_machines(ports)))


def _virtual_machines(ports: Sequence[Json]) -> list[Json]:
    return [
        port
        for port in ports
        if port["device_owner"].startswith("compute:")
        and is_bound(port)
        and port.get("binding:vnic_type", "normal") == "normal"
    ]


def bound_by_ovn(port: Json) -> bool:
    details = port.get("binding:vif_details") or {}
    return "ovn" in details.get("bound_drivers", {}).values()
