"""Which server a trunk's subport is plugged into.

Neutron writes no server on a subport, and a tenant can write any. Only the
trunk, which Neutron keeps, says whose parent port carries its traffic.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from channelsvc.batches import batches
from channelsvc.inventory import neutron_ports
from channelsvc.inventory.neutron_api import BATCH, Json, NeutronApi, Refused


class Parent(NamedTuple):
    """What a subport takes from its trunk's parent port."""

    #: The server that it claims, if any.
    server_id: str | None = None
    hosts: Sequence[str] = ()


def parents(api: NeutronApi, ports: Iterable[Json]) -> dict[str, Parent]:
    """Return each subport's parent, which is empty unless it is bound.

    Ports that are in no visible trunk of their own project are left out.
    """
    owners = {
        port["id"]: port["project_id"]
        for port in ports
        if port["device_owner"] == neutron_ports.SUBPORT_OWNER
    }
    parent_ids = {
        each["port_id"]: trunk["port_id"]
        for trunk in _trunks(api, set(filter(None, owners.values())))
        for each in trunk["sub_ports"]
        if each["port_id"] in owners
    }
    claims = {
        # A network's owner can join ports of different projects in a trunk.
        (parent["id"], parent["project_id"]): Parent(
            neutron_ports.claimed_server(parent),
            neutron_ports.switch_hosts(parent),
        )
        for batch in batches(set(parent_ids.values()), BATCH)
        for parent in api.find("ports", neutron_ports.FIELDS, id=batch)
        if neutron_ports.is_bound(parent)
    }
    return {
        key: claims.get((parent_id, owners[key]), Parent())
        for key, parent_id in parent_ids.items()
    }


def subport_ids(api: NeutronApi, server_id: str | None) -> set[str]:
    """Return the subports of the ports that claim to be a server's."""
    parents = api.find("ports", ("id", "trunk_details"), device_id=server_id)
    return {
        each["port_id"]
        for parent in parents
        for each in (parent.get("trunk_details") or {}).get("sub_ports", [])
    }


def _trunks(api: NeutronApi, project_ids: Collection[str]) -> list[Json]:
    fields = ("id", "port_id", "sub_ports")
    try:
        return [
            trunk
            for batch in batches(project_ids, BATCH)
            for trunk in api.find("trunks", fields, project_id=batch)
        ]
    except Refused:
        # A port can pose as a subport in a cloud that has no trunks, and
        # must not stop its network from being read. A proxy's 404 must.
        extensions = api.find("extensions", ("alias",))
        if any(each["alias"] == "trunk" for each in extensions):
            raise
        return []
