"""The Neutron ports of ``port`` mode bindings.

Each is marked with its binding's id, so Neutron itself is the record of what
was made, and a port can be found again whatever was interrupted.
"""

import dataclasses

from channelsvc.inventory import neutron_ports
from channelsvc.inventory.neutron_api import Json, NeutronApi

#: Neutron does not filter a ``network:`` port, nor let a tenant change it.
DEVICE_OWNER = "network:channel"

_FIELDS = (*neutron_ports.FIELDS, "ip_allocation")


@dataclasses.dataclass(frozen=True)
class OwnPort:
    id: str
    binding_id: str
    mac_address: str
    #: Each address, with its subnet's id.
    addresses: dict[str, str]
    #: The host that it is bound to, if the binding succeeded.
    host: str | None
    #: Neutron chooses its addresses when it is first given a host, from the
    #: subnets of that host's segment.
    deferred: bool = False


class OwnPorts:
    """Every method raises ``InventoryError`` unless it is sure."""

    def __init__(self, api: NeutronApi) -> None:
        self._api = api

    def find(self, binding_id: str | None = None) -> list[OwnPort]:
        """Return one binding's ports, or all of ours."""
        filters = {
            "device_owner": DEVICE_OWNER,
            "device_id": binding_id,
            # A network's owner can forge the other two, but not this.
            "project_id": self._api.project_id(),
        }
        wanted = {key: value for key, value in filters.items() if value}
        return [
            _own(port)
            for port in self._api.find("ports", _FIELDS, **wanted)
            # What is found may be deleted, so do not rely on the filters.
            if all(port[key] == value for key, value in wanted.items())
        ]

    def get(self, port_id: str) -> OwnPort | None:
        port = self._api.port(port_id)
        return None if port is None else _own(port)

    def create(
        self,
        binding_id: str,
        network_id: str,
        subnet_id: str | None,
        ip_address: str | None,
    ) -> OwnPort:
        fields: Json = {
            "network_id": network_id,
            "name": f"channel-binding-{binding_id}",
            "description": "Serves a channel. To remove it, unbind that.",
            "device_owner": DEVICE_OWNER,
            "device_id": binding_id,
        }
        wishes = {"subnet_id": subnet_id, "ip_address": ip_address}
        if fixed_ip := {key: wish for key, wish in wishes.items() if wish}:
            fields["fixed_ips"] = [fixed_ip]
        return _own(self._api.create_port(fields))

    def bind(self, port_id: str, host: str) -> OwnPort | None:
        """Ask Neutron to bind a port to a host; return None if it is gone."""
        port = self._api.bind_port(port_id, host)
        return None if port is None else _own(port)

    def clear(self, port_id: str) -> OwnPort | None:
        """Make a deferred port as it was new; return None if it is gone."""
        port = self._api.clear_port(port_id)
        return None if port is None else _own(port)

    def delete(self, port_id: str) -> None:
        self._api.delete_port(port_id)


def _own(port: Json) -> OwnPort:
    return OwnPort(
        id=port["id"],
        binding_id=port["device_id"],
        mac_address=port["mac_address"],
        addresses={
            each["ip_address"]: each["subnet_id"] for each in port["fixed_ips"]
        },
        host=port["binding:host_id"] if neutron_ports.is_bound(port) else None,
        deferred=port.get("ip_allocation") == "deferred",
    )
