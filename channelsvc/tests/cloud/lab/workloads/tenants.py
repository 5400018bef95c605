"""Networks and guests, made through Neutron and Nova as a tenant would."""

import itertools
import os
from typing import Any

from channelsvc.inventory.neutron_ports import ROUTER_OWNERS
from channelsvc.sandbox import waiting
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts
from channelsvc.tests.cloud.lab.workloads import guests

_serial = itertools.count(1)


def unique(prefix: str) -> str:
    """Return a name short enough for a device."""
    return f"{prefix}{os.getpid() % 1000}x{next(_serial)}"


def delete_everything() -> None:
    """Empty Neutron. Servers stay, but without ports they affect nothing."""
    neutron = accounts.user("admin").network
    for trunk in neutron.get("/trunks"):
        # ML2/OVS keeps a trunk for as long as its parent is bound.
        neutron.update("port", trunk["port_id"], **{"binding:host_id": ""})
        neutron.delete(f"/trunks/{trunk['id']}")
    for port in neutron.get("/ports"):
        if port["device_owner"] in ROUTER_OWNERS:
            neutron.call(
                "PUT",
                f"/routers/{port['device_id']}/remove_router_interface",
                {"port_id": port["id"]},
            )
        elif not port["device_owner"].startswith("network:"):
            neutron.delete(f"/ports/{port['id']}")
    for kind in ("routers", "networks", "security-groups"):
        for each in neutron.get(f"/{kind}"):
            if each["name"] != "default":
                neutron.delete(f"/{kind}/{each['id']}")


class Network:
    """A network with one IPv4 subnet and no router."""

    def __init__(
        self,
        owner: accounts.User,
        name: str = "",
        cidr: str = "10.0.0.0/24",
        dhcp: bool = True,
        **fields: Any,
    ) -> None:
        self.owner = owner
        self.name = name or unique("net")
        created = owner.network.create("network", name=self.name, **fields)
        self.id: str = created["id"]
        self.mtu: int = created["mtu"]
        self.subnets: list[accounts.Json] = []
        self.add_subnet(cidr, enable_dhcp=dhcp)

    def add_subnet(self, cidr: str, **fields: Any) -> None:
        version = 6 if ":" in cidr else 4
        self.subnets.append(
            self.owner.network.create(
                "subnet",
                network_id=self.id,
                cidr=cidr,
                ip_version=version,
                **fields,
            )
        )

    def share_with(self, user: accounts.User) -> None:
        policy = {
            "object_type": "network",
            "object_id": self.id,
            "action": "access_as_shared",
            "target_tenant": user.project_id,
        }
        self.owner.network.call(
            "POST", "/rbac-policies", {"rbac_policy": policy}
        )

    def attach(self, router_id: str) -> None:
        for subnet in self.subnets:
            self.owner.network.call(
                "PUT",
                f"/routers/{router_id}/add_router_interface",
                {"subnet_id": subnet["id"]},
            )

    def create_port(
        self, address: str = "", user: accounts.User | None = None
    ) -> str:
        """Make a port in the project of ``user``, or else of the owner."""
        chosen = {"fixed_ips": [{"ip_address": address}]} if address else {}
        user = user or self.owner
        # Only a network's owner may choose an address.
        maker = self.owner if address else user
        port = maker.network.create(
            "port", network_id=self.id, project_id=user.project_id, **chosen
        )
        return str(port["id"])

    def boot(
        self,
        guest: guests.Guest,
        address: str = "",
        user: accounts.User | None = None,
    ) -> None:
        """Boot a server, plug it in and let it take a lease."""
        port_id = self.create_port(address, user)
        guests.boot_server(user or self.owner, guest.name, port_id)
        guest.plug(port_id)
        guest.lease()

    def metadata_ready(self) -> bool:
        """Tell whether Neutron has put its link-local address in place."""
        return any(
            "169.254.169.254" in hosts.CONTROLLER.run("ip", "-n", name, "addr")
            for name in hosts.CONTROLLER.namespaces()
            if name.endswith(self.id)
        )

    def await_metadata(self) -> None:
        waiting.until(self.metadata_ready, "Neutron's metadata address", 120)
