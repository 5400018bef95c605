"""The inventory of a cloud: Neutron's networks, with Nova's word on servers.

A read of any number of networks costs three listings for each batch.
"""

import collections
from collections.abc import Callable, Collection, Mapping, Sequence
import contextlib
import dataclasses
import hashlib
import logging
import marshal
import re
import time

from channelsvc.batches import batches, isolate_failures
from channelsvc.inventory import neutron_ports, trunks
from channelsvc.inventory.failing_networks import FailingNetworks
from channelsvc.inventory.guest_ports import GuestPorts
from channelsvc.inventory.neutron_api import (
    BATCH,
    Forbidden,
    Json,
    NeutronApi,
    Refused,
)
from channelsvc.inventory.notifications import PROBE_PREFIX
from channelsvc.inventory.nova import Servers
from channelsvc.inventory.source import (
    Copies,
    InventoryError,
    PortRevision,
    Reading,
)
from channelsvc.model.observed.network import Network, Port, Subnet
from channelsvc.model.observed.traits import Traits
from channelsvc.model.wire import causes

LOG = logging.getLogger(__name__)

_NETWORK_FIELDS = (
    "id",
    "name",
    "project_id",
    "tags",
    "shared",
    "router:external",
    "mtu",
    "l2_adjacency",
    "subnets",
)
_SUBNET_FIELDS = ("id", "network_id", "cidr", "gateway_ip", "enable_dhcp")
_REVISION_FIELDS = ("revision_number", "updated_at")
_PORT_FIELDS = (*neutron_ports.FIELDS, *_REVISION_FIELDS)
_KEEP_AGENTS = 60.0
# Ports in a page that gives only their revisions.
_BRIEF_PAGE = 1000
# How many of the ports that a listing lacks are asked for singly.
_SPOT_CHECKS = 3
# No network has this id, so a listing for it fails only in an outage.
_NO_NETWORK = "00000000-0000-0000-0000-000000000000"
# Neutron may hold these in a name; PostgreSQL or UTF-8 cannot.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class NeutronInventory:
    def __init__(
        self,
        api: NeutronApi,
        servers: Servers | None,
        trusted_projects: Collection[str],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.guest_ports = GuestPorts(api)
        self._api = api
        self._servers = servers
        self._trusted_projects = frozenset(trusted_projects)
        self._clock = clock
        self._diverting: tuple[float, set[str]] | None = None
        self._warned: set[str] = set()
        self._failing = FailingNetworks(clock)

    def survey(self, **filters: object) -> dict[str, object]:
        """Return every network's id, with a value that changes when it does.

        That covers its subnets and tags, but not its ports. A network that
        is missing here is not thereby gone.
        """
        # Only SQL can change an owner, and that raises no revision.
        fields = ("id", "project_id", "revision_number", "shared")
        return {
            entry["id"]: (
                entry.get("revision_number"),
                entry.get("shared"),
                entry["project_id"],
            )
            for entry in self._api.find("networks", fields, **filters)
            if _has_owner(entry)
        }

    def read(self, network_ids: Sequence[str], previous: Copies) -> Reading:
        parts: list[Reading] = []
        failed: dict[str, Exception] = {}

        def read_some(some: list[str]) -> None:
            parts.append(self._read_batch(some, previous))

        suspects = self._failing.among(network_ids)
        for batch in batches(set(network_ids) - suspects, BATCH):
            faults = isolate_failures(batch, read_some, self._raise_if_outage)
            self._failing.add(faults)
            failed |= faults
        failed |= self._failing.retry(suspects, read_some)
        for part in parts:
            failed |= part.failed
        return Reading(
            [network for part in parts for network in part.networks],
            [key for part in parts for key in part.gone],
            failed=failed,
            unchanged=[key for part in parts for key in part.unchanged],
            fingerprints={
                key: fingerprint
                for part in parts
                for key, fingerprint in part.fingerprints.items()
            },
            revisions={
                key: ports
                for part in parts
                for key, ports in part.revisions.items()
            },
        )

    def port_revisions(
        self, **filters: object
    ) -> dict[str, list[tuple[str, int | None]]]:
        """Return, by network, the id and number of each port that matches."""
        fields = ("id", "network_id", "revision_number")
        found = collections.defaultdict(list)
        for port in self._api.find("ports", fields, _BRIEF_PAGE, **filters):
            revision = port["id"], port.get("revision_number")
            found[port["network_id"]].append(revision)
        return found

    def address_counts(self) -> dict[str, int]:
        """Return, for every network, how many addresses its ports hold."""
        return self._api.address_counts()

    def take_clock_lag(self) -> float:
        return self._api.clock_lag.take()

    def cause_notification(self, token: str) -> None:
        """Make Neutron send a notification with a token, and change nothing.

        It announces a request for a port before it looks for the network.
        """
        with contextlib.suppress(Refused):
            self._api.create_port(
                {"network_id": _NO_NETWORK, "name": PROBE_PREFIX + token}
            )

    def networks_of(self, server_id: str) -> set[str]:
        fields = ("id", "network_id")
        ports = self._api.find("ports", fields, device_id=server_id)
        return {port["network_id"] for port in ports}

    def networks_of_port(self, port_id: str) -> set[str]:
        return {x[0] for x in self.survey_ports([port_id]).values()}

    def survey_ports(
        self, port_ids: Collection[str]
    ) -> dict[str, tuple[str, bytes]]:
        """Return each port's network, and a value that changes with it."""
        return {
            port["id"]: (port["network_id"], _fingerprint([port]))
            for batch in batches(port_ids, BATCH)
            for port in self._api.find("ports", neutron_ports.FIELDS, id=batch)
        }

    def servers_of(self, project_id: str) -> dict[str, dict[str, str]]:
        if self._servers is None:
            raise InventoryError("[nova] is not set for the conductors")
        return self._servers.of_project(project_id)

    def deleted_servers(
        self, server_ids: Collection[str], once_listed: Collection[str]
    ) -> set[str]:
        if self._servers is None:
            return set()
        portless = set(server_ids)
        for batch in batches(server_ids, BATCH):
            ports = self._api.find(
                "ports", ("id", "device_id"), device_id=batch
            )
            portless -= {port["device_id"] for port in ports}
        return self._servers.deleted(portless)

    def _read_batch(self, batch: list[str], previous: Copies) -> Reading:
        listed = self._api.find("networks", _NETWORK_FIELDS, id=batch)
        gone, reading = [], Reading()
        try:
            entries = {entry["id"]: entry for entry in listed}
            for network_id in set(batch) - entries.keys():
                if (entry := self._api.network(network_id)) is not None:
                    entries[network_id] = entry
                else:
                    gone.append(network_id)
            if owned := list(filter(_has_owner, entries.values())):
                reading = self._describe(owned, previous)
        except KeyError as error:
            raise InventoryError(
                f"Neutron's answer lacks the field {error}; its policy "
                "must show that to the role 'service'"
            ) from None
        return dataclasses.replace(reading, gone=gone)

    def _raise_if_outage(self, _: Exception) -> None:
        """Raise unless Neutron answers what every read asks of it."""
        self._api.find("networks", ("id",), id=[_NO_NETWORK])
        for collection in "subnets", "ports":
            self._api.find(collection, ("id",), network_id=[_NO_NETWORK])
        self._diverting_hosts()

    def _describe(self, entries: Sequence[Json], previous: Copies) -> Reading:
        ids = [entry["id"] for entry in entries]
        subnets = self._by_network("subnets", _SUBNET_FIELDS, ids)
        ports = self._by_network("ports", _PORT_FIELDS, ids)
        hidden = self._hidden(entries, subnets)
        parents = self._parents(ports)
        trusted = self._trusted(entries)
        diverting = self._diverting_hosts()
        context = _fingerprint(sorted(diverting))
        fingerprints = {
            key: _fingerprint(
                [
                    *(entry, subnets[key], ports[key]),
                    *(key in trusted, key in hidden, context),
                    [tuple(parents.get(x["id"], ())) for x in ports[key]],
                ]
            )
            for key, entry in zip(ids, entries, strict=True)
        }
        changed = {
            key: entry
            for key, entry in zip(ids, entries, strict=True)
            if fingerprints[key] != previous.fingerprints.get(key)
        }
        listed = [port for key in changed for port in ports[key]]
        copies = {key: copy for key in changed if (copy := previous.get(key))}
        self._refuse_short_listings(copies.values(), subnets, listed)
        instances = self._instances(
            listed,
            {key: parent.server_id for key, parent in parents.items()},
            [port for copy in copies.values() for port in copy.ports],
        )
        found = []
        failed: dict[str, Exception] = {}
        for key, entry in changed.items():
            if "tags" not in entry:
                # Hidden by policy is not removed: rules' bindings would go.
                entry["tags"] = copies[key].tags if key in copies else []
                self._warn_once(
                    "Neutron hides networks' tags, so rules cannot follow "
                    "them; let the role 'service' pass its policy "
                    "get_network:tags"
                )
            try:
                found.append(
                    _network(
                        entry,
                        subnets[key],
                        ports[key],
                        instances,
                        parents,
                        key in trusted,
                        diverting,
                        key in hidden,
                    )
                )
            except ValueError as error:
                failed[key] = error
        # Nova may yet confirm these, with no change in Neutron.
        unconfirmed = {key for key in instances if not instances[key][0]}
        settled = {
            network.id: fingerprints[network.id]
            for network in found
            if unconfirmed.isdisjoint(x["id"] for x in ports[network.id])
        }
        unchanged = [key for key in ids if key not in changed]
        return Reading(
            found,
            failed=failed,
            unchanged=unchanged,
            fingerprints=settled,
            revisions={
                key: [_revision(port) for port in ports[key]]
                for key in (*settled, *unchanged)
                if all(map(_revision_tells_all, ports[key]))
            },
        )

    def _by_network(
        self, collection: str, fields: Sequence[str], ids: Sequence[str]
    ) -> dict[str, list[Json]]:
        found = collections.defaultdict(list)
        items = self._api.find(collection, fields, network_id=ids)
        for item in sorted(items, key=lambda item: item["id"]):
            found[item["network_id"]].append(item)
        return found

    def _refuse_short_listings(
        self,
        copies: Collection[Network],
        subnets: Mapping[str, Sequence[Json]],
        ports: Sequence[Json],
    ) -> None:
        """Raise if something that was known, and is not listed, still exists.

        Its guests would be refused, and without a port that can use its
        neighbours' addresses, those would be believed. Ports are sampled,
        since a tenant may really have deleted thousands.
        """
        lost = {subnet.id for copy in copies for subnet in copy.subnets}
        lost -= {subnet["id"] for each in subnets.values() for subnet in each}
        # Ports were listed later, and a subnet outlives its addresses.
        lost &= {ip["subnet_id"] for port in ports for ip in port["fixed_ips"]}
        if lost:
            raise InventoryError(
                f"Neutron's listing lacks subnet {min(lost)}, which is in use"
            )
        lost = {port.id for copy in copies for port in copy.ports}
        lost -= {port["id"] for port in ports}
        for port_id in sorted(lost)[:_SPOT_CHECKS]:
            if self._api.port(port_id) is not None:
                raise InventoryError(
                    f"Neutron's listing lacks port {port_id}, which exists"
                )

    def _hidden(
        self, entries: Sequence[Json], subnets: Mapping[str, Sequence[Json]]
    ) -> set[str]:
        """Return the networks whose subnets Neutron's policy hides."""
        listed = {subnet["id"] for each in subnets.values() for subnet in each}
        if hidden := self._api.with_hidden_subnets(entries, listed):
            self._warn_once(f"Port mode cannot work: {causes.SUBNETS_HIDDEN}")
        return hidden

    def _parents(
        self, ports: Mapping[str, Sequence[Json]]
    ) -> dict[str, trunks.Parent]:
        """Return, by subport, its trunk's parent."""
        if self._servers is None:
            return {}
        subports = [
            port
            for each in ports.values()
            for port in each
            if port["device_owner"] == neutron_ports.SUBPORT_OWNER
        ]
        found = trunks.parents(self._api, subports)
        if subports and not found:
            self._warn_once(
                "Neutron shows no trunk for some subports, so they have no "
                "instance id; let the role 'service' pass its policy get_trunk"
            )
        return found

    def _trusted(self, entries: Sequence[Json]) -> set[str]:
        """Return the networks that are the operator's."""
        trusted = {
            entry["id"]
            for entry in entries
            if entry["project_id"] in self._trusted_projects
        }
        # `shared` also shows when a tenant shares with our project alone.
        shared = {entry["id"] for entry in entries if entry["shared"]}
        if shared := shared - trusted:
            trusted |= {
                policy["object_id"]
                for policy in self._if_allowed(
                    "rbac_policies",
                    ("id", "object_id", "action", "target_tenant"),
                    # A proxy's 404 must not unname a network's guests.
                    Forbidden,
                    object_type="network",
                    object_id=sorted(shared),
                )
                if policy["action"] == "access_as_shared"
                and policy["target_tenant"] == "*"
            }
        for network_id in shared - trusted:
            self._warn_once(
                f"Other projects' guests on the shared network {network_id} "
                "will not be named. If it is the operator's, add its project "
                "to [inventory] trusted_projects, or let the role 'service' "
                "pass Neutron's policy get_rbac_policy"
            )
        return trusted

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            LOG.warning("%s", message)

    def _diverting_hosts(self) -> set[str]:
        now = self._clock()
        if self._diverting is None or now - self._diverting[0] > _KEEP_AGENTS:
            agents = self._if_allowed(
                "agents",
                ("id", "host", "configurations"),
                Refused,  # Some plugins have no agents, and answer 404.
                agent_type="Open vSwitch agent",
            )
            self._diverting = (
                now,
                {
                    agent["host"]
                    for agent in agents
                    if "metadata_path"
                    in agent["configurations"].get("extensions", [])
                },
            )
        return self._diverting[1]

    def _if_allowed(
        self,
        collection: str,
        fields: Sequence[str],
        hidden: type[Refused],
        **filters: object,
    ) -> list[Json]:
        """List what Neutron's default policy hides from the service role."""
        try:
            return self._api.find(collection, fields, **filters)
        except hidden:
            return []

    def _instances(
        self,
        ports: Sequence[Json],
        parents: Mapping[str, str | None],
        previous: Sequence[Port],
    ) -> dict[str, tuple[str | None, bool]]:
        """Return, by port, its confirmed server and whether one is pending."""
        if self._servers is None:
            return {}
        claims = {
            port["id"]: (server_id, port["project_id"])
            for port in ports
            if neutron_ports.can_send(port)
            or neutron_ports.is_unbound_bare_metal(port)
            if (
                server_id := parents.get(port["id"])
                or neutron_ports.claimed_server(port)
            )
        }
        # What Nova confirmed once stays true, even while Nova is down.
        projects: dict[str, str | None] = {
            port.instance_id: port.project_id
            for port in previous
            if port.instance_id
        }
        claimed = {server_id for server_id, _ in claims.values()}
        projects |= self._servers.projects(claimed - projects.keys())
        return {
            port_id: (
                server_id
                if owner and projects.get(server_id) == owner
                else None,
                server_id not in projects,
            )
            for port_id, (server_id, owner) in claims.items()
        }


def _fingerprint(answers: Sequence[object]) -> bytes:
    # The quickest encoding at hand. Later versions also encode which objects
    # are shared, so that equal values would differ.
    return hashlib.sha256(marshal.dumps(list(answers), 2)).digest()


def _revision(port: Json) -> PortRevision:
    guest = not port["device_owner"].startswith("network:")
    return PortRevision(
        port["id"],
        port.get("revision_number"),
        port.get("updated_at") or "",
        len(port["fixed_ips"]),
        unplugged=guest and not neutron_ports.is_bound(port),
        borrows=guest
        and bool(
            port.get("allowed_address_pairs")
            or not neutron_ports.is_filtered(port)
        ),
    )


def _revision_tells_all(port: Json) -> bool:
    """A subport's server and hosts come from its trunk and that one's parent.

    Neither raises the subport's revision when it changes.
    """
    return (
        port.get("revision_number") is not None
        and port["device_owner"] != neutron_ports.SUBPORT_OWNER
    )


def _has_owner(entry: Json) -> bool:
    """Older releases keep L3 HA's own networks in no project."""
    return bool(entry.get("project_id"))


def _network(
    entry: Json,
    subnet_entries: Sequence[Json],
    ports: Sequence[Json],
    instances: Mapping[str, tuple[str | None, bool]],
    parents: Mapping[str, trunks.Parent],
    trusted: bool,
    diverting_hosts: Collection[str],
    subnets_hidden: bool,
) -> Network:
    names = Subnet.model_fields
    subnets = [Subnet(**{n: x[n] for n in names}) for x in subnet_entries]
    hosts, idle_hosts = neutron_ports.ovn_hosts(ports)
    isolated, static = neutron_ports.unrouted_subnets(subnets, ports)
    traits = Traits(
        segmented=entry.get("l2_adjacency") is False,
        subnets_hidden=subnets_hidden,
        isolated_subnet=isolated,
        static_subnet=static,
    )
    subport_hosts = [
        host
        for port in ports
        if port["id"] in parents
        for host in parents[port["id"]].hosts
    ]

    def described(chosen: Callable[[Json], bool]) -> list[Port]:
        return [
            neutron_ports.sender(x, *instances.get(x["id"], (None, False)))
            for x in filter(chosen, ports)
        ]

    return Network(
        id=entry["id"],
        name=_storable(entry["name"] or ""),
        project_id=entry["project_id"],
        tags=sorted(map(_storable, entry["tags"])),
        shared=entry["shared"],
        external=entry.get("router:external", False),
        trusted=trusted,
        mtu=entry.get("mtu"),
        subnets=subnets,
        ports=described(neutron_ports.can_send),
        unbound_ports=described(neutron_ports.is_unbound_bare_metal),
        anchors=neutron_ports.anchors(entry["id"], ports)
        + neutron_ports.metadata_anchors(entry, subnets, ports, subport_hosts)
        + traits.as_anchors(entry["id"]),
        hosts=hosts,
        idle_hosts=idle_hosts,
        obstacle=neutron_ports.link_local_fault(
            subnets, ports, diverting_hosts
        ),
    )


def _storable(value: str) -> str:
    return _UNSTORABLE.sub("\ufffd", value)
