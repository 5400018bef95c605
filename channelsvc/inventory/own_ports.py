"""The Neutron ports of ``port`` mode bindings.

Each is marked with its binding's id, so Neutron itself is the record of what
was made, and a port can be found again whatever was interrupted.

A port is made in the network's project, since Horizon lists no others. That
project can edit it, so the mark is in ``binding:profile``, which Neutron lets
only a service set. A port in the service's own project needs no such mark.
"""

import dataclasses
import re

from channelsvc.inventory import neutron_ports
from channelsvc.inventory.neutron_api import (
    Forbidden,
    Json,
    NeutronApi,
    Refused,
)
from channelsvc.model.intent.binding import Binding

#: Neutron does not filter a ``network:`` port.
DEVICE_OWNER = "network:channel"

_FIELDS = (*neutron_ports.FIELDS, "ip_allocation", "name", "binding:profile")
_MARK = "channelsvc"
# Neutron's words when the project's quota is full, or it may not be named.
_OF_PROJECT = re.compile("Quota exceeded|'project_id'")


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
    name: str = ""
    #: Its project has changed its ``device_owner`` or ``device_id``.
    repurposed: bool = False


def port_name(channel_name: str) -> str:
    """Leave out what Neutron's validation or its MySQL tables would refuse."""
    kept = (x for x in channel_name if x.isprintable() and x <= "\uffff")
    return f"channel-{''.join(kept)}"[:255].strip()


class OwnPorts:
    """Every method raises ``InventoryError`` unless it is sure."""

    def __init__(self, api: NeutronApi) -> None:
        self._api = api

    def find(self, binding_id: str | None = None) -> list[OwnPort]:
        """Return one binding's ports, or all of ours."""
        filters = {"device_owner": DEVICE_OWNER, "device_id": binding_id}
        wanted = {key: value for key, value in filters.items() if value}
        own = self._api.project_id()
        found = [
            _own(port)
            for port in self._api.find("ports", _FIELDS, **wanted)
            # What is found may be deleted, so do not rely on the filters.
            if all(port[key] == value for key, value in wanted.items())
            # A network's owner can forge those, but neither of these.
            and own in (port["project_id"], _mark(port).get("project_id"))
        ]
        return [x for x in found if binding_id in (None, x.binding_id)]

    def get(self, port_id: str) -> OwnPort | None:
        port = self._api.port(port_id)
        return None if port is None else _own(port)

    def create(self, binding: Binding, channel_name: str) -> OwnPort:
        """Make a port in the network's project, or else in the service's."""
        fields: Json = {
            "network_id": binding.scope_id,
            "name": port_name(channel_name),
            "description": "Serves a channel, and keeps the network from "
            "being deleted. To remove it, unbind the channel.",
            "device_owner": DEVICE_OWNER,
            "device_id": binding.id,
        }
        wishes = {
            "subnet_id": binding.subnet_id,
            "ip_address": binding.ip_address,
        }
        if fixed_ip := {key: wish for key, wish in wishes.items() if wish}:
            fields["fixed_ips"] = [fixed_ip]
        mark = {"project_id": self._api.project_id(), "binding_id": binding.id}
        visible = {
            "project_id": binding.project_id,
            "binding:profile": {_MARK: mark},
        }
        try:
            port = self._api.create_port(fields | visible)
        except Refused as error:
            if not (
                isinstance(error, Forbidden) or _OF_PROJECT.search(str(error))
            ):
                raise
        else:
            if _mark(port) == mark:
                return _own(port)
            self.delete(port["id"])  # It could not be told from a forgery.
        return _own(self._api.create_port(fields))

    def rename(self, port: OwnPort, channel_name: str) -> None:
        """Name a port for its channel, unless it is."""
        if port.name != (name := port_name(channel_name)):
            self._api.rename_port(port.id, name)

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


def _mark(port: Json) -> Json:
    mark = (port.get("binding:profile") or {}).get(_MARK)
    return mark if isinstance(mark, dict) else {}


def _own(port: Json) -> OwnPort:
    device_id: str = port["device_id"]
    binding_id = _mark(port).get("binding_id", device_id)
    return OwnPort(
        id=port["id"],
        binding_id=binding_id,
        name=port.get("name") or "",
        repurposed=(port["device_owner"], device_id)
        != (DEVICE_OWNER, binding_id),
        mac_address=port["mac_address"],
        addresses={
            each["ip_address"]: each["subnet_id"] for each in port["fixed_ips"]
        },
        host=port["binding:host_id"] if neutron_ports.is_bound(port) else None,
        deferred=port.get("ip_allocation") == "deferred",
    )
