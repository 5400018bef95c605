"""What two bindings of one channel may not have in common."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from channelsvc.db import locks
from channelsvc.db.intent import bindings
from channelsvc.db.observed import networks
from channelsvc.model import errors
from channelsvc.model.intent.binding import Binding


def extent_of(
    connection: sa.Connection, some: Collection[Binding]
) -> locks.Extent:
    """Return what to lock for a change of servers' bindings.

    Aliases and servers are unique across all of a channel's projects. And a
    copy of a server's network must see its binding, to mark it as listed.
    """
    names, scopes = set(), set()
    for each in some:
        names |= {each.channel_id, each.quota_project_id or each.project_id}
        scopes.add(each.scope_id)
    server_ids = (each.server_id for each in some if each.server_id)
    scopes.update(*networks.of_servers(connection, server_ids).values())
    return locks.Extent.of(*names) | locks.of_networks(connection, scopes)


def check(
    connection: sa.Connection,
    binding: Binding,
    replaced: Collection[Binding] = (),
) -> None:
    """Refuse a new binding whose place, alias or server is taken.

    :param replaced: bindings that are deleted if this one is made.
    """
    going = {each.id for each in replaced}

    def siblings(**columns: Any) -> list[Binding]:
        found = bindings.where(
            connection, channel_id=binding.channel_id, **columns
        )
        return [each for each in found if each.id not in going]

    for other in siblings(scope_id=binding.scope_id):
        if other.server_id != binding.server_id and (
            other.shares_network and binding.shares_network
        ):
            continue
        place = "network" if other.network_id else "server"
        hint = (
            "; switch its mode instead" if other.mode != binding.mode else ""
        )
        if binding.server_id and other.server_id != binding.server_id:
            hint = (
                "; several bindings share a network only if each names a "
                "server, is link-local and admits all ports"
            )
        raise errors.AlreadyBound(
            f"channel {other.channel_id} is already bound to {place} "
            f"{other.scope_id}, by binding {other.id}{hint}"
        )
    alias, server_id = binding.alias, binding.server_id
    if server_id is None:
        return  # Then it has no alias either.
    if alias and (taken := siblings(alias=alias)):
        raise errors.Conflict(
            f"alias: {alias!r} is taken by binding {taken[0].id}"
        )
    # Two servers would share queues if one's alias were the other's id.
    if (alias and alias != server_id) and (
        networks.server_project(connection, alias) or siblings(server_id=alias)
    ):
        raise errors.Conflict(
            f"alias: {alias!r} is the id of another server, whose messages "
            "this one would take; choose another"
        )
    if any(each.server_id != server_id for each in siblings(alias=server_id)):
        raise errors.Conflict(
            f"server_id: {server_id} is another server's alias on this "
            "channel, so that one would take its messages; the channel's "
            "owner must delete that binding first"
        )
