"""Reading one guest's port, subnets and security groups from Neutron."""

from collections.abc import Iterator
import contextlib
import ipaddress
import threading

from channelsvc.inventory import neutron_ports, trunks
from channelsvc.inventory.neutron_api import Json, NeutronApi
from channelsvc.inventory.source import InventoryError
from channelsvc.model.wire import causes
from channelsvc.model.wire.probe import GuestPort, GuestSubnet, SecurityRule

_PORT_FIELDS = (
    *neutron_ports.FIELDS,
    "admin_state_up",
    "extra_dhcp_opts",
    "security_groups",
)
_OWN_FIELDS = ("id", "device_id", "device_owner", "fixed_ips")
_SUBNET_FIELDS = ("id", "cidr", "gateway_ip", "enable_dhcp", "host_routes")
_GROUP_FIELDS = ("id", "stateful", "security_group_rules")
_OWNERS = ("network:dhcp", "network:distributed", *neutron_ports.ROUTER_OWNERS)
_AUTOMATIC = ("slaac", "dhcpv6-stateless")
# A Neutron that hangs must not get all of the conductor's threads.
_AT_ONCE = 4


class GuestPorts:
    def __init__(self, api: NeutronApi) -> None:
        self._api = api
        self._turns = threading.Semaphore(_AT_ONCE)

    def read(
        self, network_id: str, port_id: str | None, server_id: str | None
    ) -> GuestPort | None:
        """Return a port, or a server's first, if it is on the network."""
        with self._turn():
            which = {"id": port_id} if port_id else {"device_id": server_id}
            ports = self._api.find(
                "ports", _PORT_FIELDS, network_id=network_id, **which
            )
            if not port_id:
                # Any port can name the server. Prefer those that are its own.
                own = list(filter(neutron_ports.claimed_server, ports))
                ports = own or self._subports(network_id, server_id) or ports
            if not ports:
                return None
            return self._describe(min(ports, key=lambda port: port["id"]))

    def check_address(self, network_id: str, address: str) -> str:
        """Return why a new port could not have an address, or ""."""
        wanted = ipaddress.ip_address(address)
        with self._turn():
            if self._api.find(
                "ports",
                ("id",),
                network_id=network_id,
                fixed_ips=f"ip_address={wanted}",
            ):
                return "is in use on the network"
            fields = "id", "cidr", "ipv6_address_mode"
            if wanted.version == 6 and any(
                wanted in ipaddress.ip_network(each["cidr"])
                and each.get("ipv6_address_mode") in _AUTOMATIC
                for each in self._api.find(
                    "subnets", fields, network_id=network_id
                )
            ):
                return "is in a subnet whose addresses come from SLAAC"
        return ""

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._turns.acquire(blocking=False):
            raise InventoryError("Neutron has yet to answer earlier questions")
        try:
            yield
        except KeyError as error:
            raise InventoryError(
                f"Neutron's answer lacks the field {error}"
            ) from None
        finally:
            self._turns.release()

    def _subports(self, network_id: str, server_id: str | None) -> list[Json]:
        if not (wanted := trunks.subport_ids(self._api, server_id)):
            return []
        ports = self._api.find(
            "ports",
            _PORT_FIELDS,
            network_id=network_id,
            device_owner=neutron_ports.SUBPORT_OWNER,
        )
        return [port for port in ports if port["id"] in wanted]

    def _describe(self, port: Json) -> GuestPort:
        wanted = port.get("security_groups") or []
        groups = []
        if wanted:
            groups = self._api.find(
                "security_groups", _GROUP_FIELDS, id=wanted
            )
        rules = [
            SecurityRule.model_validate(rule)
            for group in groups
            for rule in group["security_group_rules"]
        ]
        return GuestPort(
            id=port["id"],
            project_id=port["project_id"],
            server_id=neutron_ports.claimed_server(port)
            or trunks.parents(self._api, [port])
            .get(port["id"], trunks.Parent())
            .server_id,
            enabled=port["admin_state_up"],
            status=port["status"],
            host=port["binding:host_id"] or "",
            on_ovn=neutron_ports.bound_by_ovn(port),
            vnic_type=port.get("binding:vnic_type", "normal"),
            dhcp_options={
                option["opt_name"]: option["opt_value"] or ""
                for option in port.get("extra_dhcp_opts") or []
                if option.get("ip_version", 4) == 4
            },
            subnets=self._subnets(port),
            port_security=port.get("port_security_enabled", True),
            security_groups=wanted,
            rules=rules if len(groups) == len(wanted) else None,
            stateful=all(group.get("stateful", True) for group in groups),
        )

    def _subnets(self, port: Json) -> list[GuestSubnet]:
        network_id = port["network_id"]
        subnets = self._api.find(
            "subnets", _SUBNET_FIELDS, network_id=network_id
        )
        # The port was read first, and a subnet outlives its addresses.
        if port["fixed_ips"] and not subnets:
            raise InventoryError(causes.SUBNETS_HIDDEN)
        own = self._api.find(
            "ports", _OWN_FIELDS, network_id=network_id, device_owner=_OWNERS
        )

        def routers(subnet: Json) -> set[str]:
            return {
                each["device_id"]
                for each in own
                if each["device_owner"] in neutron_ports.ROUTER_OWNERS
                and _addresses(each, subnet)
            }

        return [
            GuestSubnet(
                id=subnet["id"],
                cidr=subnet["cidr"],
                enable_dhcp=subnet["enable_dhcp"],
                host_routes={
                    route["destination"]: route["nexthop"]
                    for route in subnet["host_routes"]
                },
                neutron_addresses=[
                    each for one in own for each in _addresses(one, subnet)
                ],
                routed_to=[
                    other["cidr"]
                    for other in subnets
                    if other is not subnet and routers(other) & routers(subnet)
                ],
                has_router=neutron_ports.has_router(
                    subnet["id"], subnet["gateway_ip"], own
                ),
            )
            for subnet in subnets
            if _addresses(port, subnet)
        ]


def _addresses(port: Json, subnet: Json) -> list[str]:
    return [
        each["ip_address"]
        for each in port["fixed_ips"]
        if each["subnet_id"] == subnet["id"]
    ]
