"""Makes Neutron's ports match the ``port`` mode bindings."""

import contextlib
import dataclasses
import logging

from channelsvc.conductor.sync.inventory_sync import InventorySync
from channelsvc.db.engine import Database
from channelsvc.db.intent import bindings
from channelsvc.db.observed import networks, placements
from channelsvc.db.observed.placements import Placement
from channelsvc.inventory.neutron_api import Refused
from channelsvc.inventory.own_ports import OwnPort, OwnPorts
from channelsvc.inventory.source import InventoryError
from channelsvc.model.observed.gateway_pool import GatewayPool
from channelsvc.model.observed.network import Network
from channelsvc.model.observed.traits import Traits
from channelsvc.model.wire import causes
from channelsvc.model.wire.plan import PortPlan

LOG = logging.getLogger(__name__)

#: Seconds before a gateway that Neutron could not bind to is tried again,
#: while the port belongs to a silent one that may well be serving.
REFUSAL_MEMORY = 300.0

_NO_ADDRESS = "its Neutron port has no address; give the network a subnet"


class PortReconciler:
    """Every method may raise ``InventoryError``, and may then be repeated."""

    def __init__(
        self, ports: OwnPorts, database: Database, sync: InventorySync
    ) -> None:
        self._ports = ports
        self._database = database
        self._sync = sync
        # For each binding, when each gateway may next be tried.
        self._refusals: dict[str, dict[str, float]] = {}
        # For each binding on a drained gateway, the others that refused it.
        self._refused_in_drain: dict[str, set[str]] = {}

    def audit(self) -> set[str]:
        """Delete ports that no binding uses; return bindings that drifted.

        The others are named for their channels.
        """
        # Neutron first: a port is made only after its binding is committed.
        found = {port.id: port for port in self._ports.find()}
        with self._database.reading() as connection:
            wanted = placements.wanted(connection)
            placed = placements.find(connection)
            names = bindings.channel_names(connection, mode="port")
            known = networks.get_many(connection, wanted.values())
        for port in found.values():
            owner = placed.get(port.binding_id)
            spare = owner is not None and (
                owner.lost or bool(owner.port and owner.port.id != port.id)
            )
            try:
                if spare or port.binding_id not in wanted:
                    LOG.info(
                        "Deleting port %s, which no binding uses", port.id
                    )
                    self._ports.delete(port.id)
                else:
                    self._ports.rename(port, names[port.binding_id])
            except InventoryError as error:
                LOG.error("%s", error)
        return {
            key
            for key, each in placed.items()
            if key in wanted
            and each.port
            and not _matches(
                each, found.get(each.port.id), known.get(each.network_id)
            )
        }

    def remove(self, binding_id: str) -> None:
        for port in self._ports.find(binding_id):
            self._ports.delete(port.id)
        self._refusals.pop(binding_id, None)
        self._refused_in_drain.pop(binding_id, None)

    def successors(self, placed: Placement, pool: GatewayPool) -> list[str]:
        """Return the gateways that a port should now be moved to, if any."""
        holder = pool.gateways.get(placed.host or "")
        if holder and holder.drain and holder.alive(pool.now):
            # Each failed try cuts the connections of a port that is serving,
            # so a gateway is tried only once.
            tried = self._refused_in_drain.setdefault(placed.binding_id, set())
            return [host for host in pool.serving() if host not in tried]
        self._refused_in_drain.pop(placed.binding_id, None)
        refusals = self._refusals.get(placed.binding_id, {})
        return [
            host
            for host in pool.successors(placed.host or "")
            if refusals.get(host, 0) <= pool.now
        ]

    def tend(self, placed: Placement, pool: GatewayPool) -> Placement:
        """Create, adopt or move a binding's port; return how it now stands."""
        blank = Placement(placed.binding_id, placed.network_id)
        if placed.port:
            port = self._ports.get(placed.port.id)
            if port and port.repurposed:
                # It may be a server's or a router's now, so it is not moved.
                with contextlib.suppress(Refused):
                    self._ports.delete(port.id)
                port = None
        elif (port := self._adopt_or_create(placed)) is None:
            return placed
        elif not (port.addresses or port.deferred):
            # Neutron would not give it one when a subnet is added.
            self._ports.delete(port.id)
            return dataclasses.replace(blank, fault=_NO_ADDRESS)
        port, refusal = self._bind(port, placed, pool)
        if port is None:
            # Making it again would leave the network undeletable.
            LOG.warning("The port of binding %s is gone", placed.binding_id)
            return dataclasses.replace(
                blank, fault=causes.PORT_LOST, lost=True
            )
        network = self._network(placed.network_id, port)
        plan = _plan(port, network)
        fault = ""
        if network and Traits.from_anchors(network.anchors).subnets_hidden:
            fault = causes.SUBNETS_HIDDEN
        elif not (plan.addresses or (port.deferred and port.host is None)):
            fault = _NO_ADDRESS
        elif port.host is None:
            fault = refusal or _why_unbound(pool)
        if port.host and port.host != placed.host:
            LOG.info("Binding %s is now on %s", placed.binding_id, port.host)
        return dataclasses.replace(
            blank, host=port.host, port=plan, fault=fault
        )

    def _adopt_or_create(self, placed: Placement) -> OwnPort | None:
        """Return None if the binding has just been deleted."""
        if found := self._ports.find(placed.binding_id):
            return found[0]
        with self._database.reading() as connection:
            binding = bindings.get(connection, placed.binding_id)
            names = bindings.channel_names(connection, id=placed.binding_id)
        if binding is None:
            return None
        return self._ports.create(binding, names[binding.id])

    def _bind(
        self, port: OwnPort | None, placed: Placement, pool: GatewayPool
    ) -> tuple[OwnPort | None, str]:
        """Bind to the first host that works: only Neutron knows which do.

        Return the port, unless it is gone, and Neutron's words if it refused
        for a reason other than a host's segment, such as a full subnet.
        """
        if (port := self._without_stray_address(port, placed)) is None:
            return None, ""
        holder = placed.host or port.host
        hosts = self.successors(dataclasses.replace(placed, host=holder), pool)
        if holder:
            # If no other can take it, the holder may return, or never left.
            hosts.append(holder)
        if port.host is None:
            hosts += pool.live()
        refusal = ""
        for host in dict.fromkeys(hosts):
            if port.host != host:
                try:
                    bound = self._ports.bind(port.id, host)
                except Refused as error:
                    LOG.debug("%s", error)
                    bound = port
                    # Refusals about a segment name the host, which a
                    # binding's users may not see.
                    if host not in str(error):
                        refusal = str(error)
                port = self._without_stray_address(bound, placed)
                if port is None:
                    return None, ""
            if port.host == host:
                break
            refusals = self._refusals.setdefault(placed.binding_id, {})
            refusals[host] = pool.now + REFUSAL_MEMORY
            if placed.binding_id in self._refused_in_drain:
                self._refused_in_drain[placed.binding_id].add(host)
        return port, refusal

    def _without_stray_address(
        self, port: OwnPort | None, placed: Placement
    ) -> OwnPort | None:
        """Give back the address that a deferred port got in a failed binding.

        It would keep every other segment's gateway from taking the port. An
        address that users have been told stays.
        """
        told = placed.port and placed.port.addresses
        if (
            port
            and port.deferred
            and port.addresses
            and not (port.host or told)
        ):
            return self._ports.clear(port.id)
        return port

    def _network(self, network_id: str, port: OwnPort) -> Network | None:
        """Return a copy of the network that has all the port's subnets."""
        with self._database.reading() as connection:
            network = networks.get(connection, network_id)
        if len(_plan(port, network).addresses) == len(port.addresses):
            return network
        return next(iter(self._sync.copy([network_id]).networks), None)


def _why_unbound(pool: GatewayPool) -> str:
    if pool.live():
        return causes.NO_GATEWAY_REACHES
    if pool.only_drained():
        return causes.GATEWAYS_DRAINED
    return causes.NO_GATEWAY


def _matches(
    placed: Placement, port: OwnPort | None, network: Network | None
) -> bool:
    return (
        port is not None
        and not port.repurposed
        and port.host == placed.host
        and _plan(port, network) == placed.port
    )


def _plan(port: OwnPort, network: Network | None) -> PortPlan:
    subnets = {each.id: each for each in network.subnets} if network else {}
    held = [
        (address, subnets[subnet_id])
        for address, subnet_id in sorted(port.addresses.items())
        if subnet_id in subnets
    ]
    return PortPlan(
        id=port.id,
        mac_address=port.mac_address,
        addresses=[
            f"{address}/{subnet.cidr.partition('/')[2]}"
            for address, subnet in held
        ],
        gateways=[each.gateway_ip for _, each in held if each.gateway_ip],
        mtu=network.mtu if network else None,
    )
