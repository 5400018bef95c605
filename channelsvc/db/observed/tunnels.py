"""Hosts' tunnel listeners, with their keys, and which of them reach a port."""

import collections
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.keys import Keys, KeysError, Undecryptable
from channelsvc.db.tables.observed import (
    agent_anchors,
    agents,
    network_anchors,
    network_hosts,
    tunnel_endpoints,
)
from channelsvc.model.observed.network import OVN_ANCHOR_PREFIX, device_anchor
from channelsvc.model.wire.tunnel import TunnelEndpoint

#: The most hosts that are tried for one port.
MAX_HOSTS = 4


class Plugged(Protocol):
    """A guest's port, and where it is."""

    @property
    def network_id(self) -> str: ...
    @property
    def port_id(self) -> str: ...
    @property
    def host(self) -> str | None: ...


class _Site(NamedTuple):
    host: str
    anchor: str


def hosts(connection: sa.Connection, names: Iterable[str]) -> set[str]:
    """Return those of the hosts that have a tunnel listener."""
    rows = batched.select(connection, tunnel_endpoints.c.host, names)
    return {row.host for row in rows}


def endpoints(
    connection: sa.Connection,
    keys: Keys,
    names: Iterable[str],
    strict: bool = True,
) -> dict[str, TunnelEndpoint]:
    """Return hosts' listeners, without those whose key cannot be decrypted.

    :raises KeysError: with ``strict``, if that leaves none of them.
    """
    found, fault = {}, None
    for row in batched.select(connection, tunnel_endpoints.c.host, names):
        try:
            found[row.host] = TunnelEndpoint(
                address=row.address,
                port=row.port,
                key=keys.decrypt(row.secret),
            )
        except KeysError as error:
            fault = error
    if strict and fault and not found:
        raise fault
    return found


def replace(
    connection: sa.Connection,
    keys: Keys,
    host: str,
    endpoint: TunnelEndpoint | None,
) -> None:
    """Store the listener of a host that has reported; None removes it."""
    batched.delete(connection, tunnel_endpoints.c.host, [host])
    if endpoint:
        row = endpoint.model_dump(exclude={"key"})
        row |= {"host": host, "secret": keys.encrypt(endpoint.key)}
        batched.insert(connection, tunnel_endpoints, [row])


def ciphertexts(connection: sa.Connection) -> dict[str, str]:
    """Return the encrypted keys, by host."""
    rows = connection.execute(tunnel_endpoints.select())
    return {row.host: row.secret for row in rows}


def reencrypt(connection: sa.Connection, keys: Keys) -> int:
    """Move hosts' keys to the current Fernet key; return how many moved.

    One that cannot be decrypted is dropped. Its agent is then asked for a
    full report, after which it registers again.
    """
    moved = 0
    for host, token in ciphertexts(connection).items():
        if keys.is_current(token):
            continue
        try:
            secret = keys.encrypt(keys.decrypt(token))
        except Undecryptable:
            replace(connection, keys, host, None)
            gap = agents.update().values(report_sequence=None)
            connection.execute(gap.filter_by(host=host))
        else:
            update = tunnel_endpoints.update().values(secret=secret)
            connection.execute(update.filter_by(host=host))
            moved += 1
    return moved


def link_local_hosts(
    connection: sa.Connection, ports: Collection[Plugged]
) -> dict[str, list[str]]:
    """Return, by port, the hosts with a listener to try, the best first.

    A host whose agent is silent is among them, since its relay still serves.
    """
    network_ids = {each.network_id for each in ports}
    sites = collections.defaultdict(list)
    query = (
        sa.select(network_anchors, agent_anchors.c.host)
        .join(
            agent_anchors, agent_anchors.c.anchor == network_anchors.c.anchor
        )
        .join(agents, agents.c.host == agent_anchors.c.host)
        .join(tunnel_endpoints, tunnel_endpoints.c.host == agents.c.host)
        .order_by(agents.c.reported_at.desc())
    )
    key = network_anchors.c.network_id
    for row in batched.execute(connection, query, key, network_ids):
        sites[row.network_id].append(_Site(row.host, row.anchor))
    query = sa.select(network_hosts, tunnel_endpoints.c.port).outerjoin(
        tunnel_endpoints, tunnel_endpoints.c.host == network_hosts.c.host
    )
    on_ovn: dict[str, dict[str, bool]] = collections.defaultdict(dict)
    key = network_hosts.c.network_id
    for row in batched.execute(connection, query, key, network_ids):
        on_ovn[row.network_id][row.host] = row.port is not None
    return {
        x.port_id: _choose(x.host, sites[x.network_id], on_ovn[x.network_id])
        for x in ports
    }


def _choose(
    own: str | None, sites: list[_Site], on_ovn: Mapping[str, bool]
) -> list[str]:
    """:param on_ovn: whether each host with a VM under OVN has a listener."""
    if own and own in on_ovn:
        # OVN's metadata port reaches only its own host's guests.
        return [own] if on_ovn[own] else []
    usable = [
        each
        for each in sites
        if own in (None, each.host)
        or not each.anchor.startswith(OVN_ANCHOR_PREFIX)
    ]
    # A guest that has a router answers through it, and not through DHCP's.
    router = device_anchor("")
    usable.sort(key=lambda x: (not x.anchor.startswith(router), x.host != own))
    first = [x.host for x in usable if x.anchor.startswith(router)]
    rest = [x.host for x in usable if not x.anchor.startswith(router)]
    # A distributed router is on many hosts, and must leave room for DHCP's.
    chosen = dict.fromkeys([*first[: MAX_HOSTS - bool(rest)], *rest])
    return list(chosen)[:MAX_HOSTS]
