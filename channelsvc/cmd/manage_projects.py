"""``channelsvc-manage project``: what projects have here, and purging it."""

import argparse
import collections
from collections.abc import Iterable
import functools
import re

from oslo_config import cfg

from channelsvc.audit import Audit, Event
from channelsvc.db import purge, recipients, unit_of_work
from channelsvc.db.engine import Database
from channelsvc.inventory.projects import Projects
from channelsvc.model import text
from channelsvc.model.base import listed
from channelsvc.rpc import transport
from channelsvc.rpc.agent import AgentClient

_DRY_RUN = "This is a dry run: nothing was changed."


class _DryRun(Exception):
    """Rolls the transaction back, carrying what it would have done."""


class _InUse(Exception):
    """Stops a purge, carrying the living projects that it would cut off."""


def add_list_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--deleted",
        action="store_true",
        help="Only those that Keystone no longer has.",
    )


def add_purge_arguments(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument(
        "project_id",
        nargs="?",
        help="The project's id, not its name. Keystone is not asked.",
    )
    either.add_argument(
        "--deleted",
        action="store_true",
        help="Every project that Keystone no longer has, except one whose "
        "channels or bindings a living project still uses.",
    )


def list_projects(conf: cfg.ConfigOpts, database: Database) -> None:
    """List the projects that have anything here, and how much."""
    found, _ = _holdings(conf, database)
    if not found:
        kind = "deleted project" if conf.command.deleted else "project"
        print(f"No {kind} has anything here.")
        return
    titles = "CHANNELS", "BINDINGS", "SHARES", "RULES", "QUOTA", "USED-BY"
    width = max(map(len, ["PROJECT", *found]))
    print("PROJECT".ljust(width), *titles, sep="  ")
    for project_id, each in sorted(found.items()):
        counts = each.channels, each.bindings, each.shares, each.rules
        cells = *counts, "yes" if each.quota else "no", len(each.used_by)
        padded = map(str.rjust, map(str, cells), map(len, titles))
        print(project_id.ljust(width), *padded, sep="  ")


def purge_projects(conf: cfg.ConfigOpts, database: Database) -> None:
    """Delete a project's channels, bindings, shares and quota, not usage."""
    if conf.command.deleted:
        return _purge_deleted(conf, database)
    project_id = text.project_id(conf.command.project_id)
    if conf.command.dry_run:
        print(_DRY_RUN)
    if _purge(conf, database, [project_id]):
        return
    if re.fullmatch("[0-9a-f]{32}", project_id):
        print(f"Project {project_id} has nothing here.")
    else:
        # An id of another form cannot be told from a name.
        print(
            "Nothing was deleted: nothing to purge has the project id "
            f"{project_id!r}. Give a project's id, not its name, exactly as "
            "'openstack channel list --long' or 'openstack channel binding "
            "list --long' shows it."
        )


def _holdings(
    conf: cfg.ConfigOpts, database: Database
) -> tuple[dict[str, purge.Holdings], set[str]]:
    """Return the projects that the command is about, or raise.

    Also return which of them and of their users are known to be deleted.
    """
    with database.reading() as connection:
        found = purge.holdings(connection)
        owners = purge.network_owners(connection)
    if not conf.command.deleted:
        return found, set()
    keystone = Projects(conf)
    deleted = {x: found[x] for x in keystone.deleted(found, owners)}
    users = {user for each in deleted.values() for user in each.used_by}
    return deleted, keystone.deleted(users - found.keys(), ()).union(deleted)


def _purge_deleted(conf: cfg.ConfigOpts, database: Database) -> None:
    found, deleted = _holdings(conf, database)
    if conf.command.dry_run:
        print(_DRY_RUN)
    if not found:
        print("No deleted project has anything here.")
    _purge(conf, database, sorted(found), deleted)


def _purge(
    conf: cfg.ConfigOpts,
    database: Database,
    project_ids: Iterable[str],
    deleted: set[str] | None = None,
) -> bool:
    """Purge each in a transaction of its own; tell if any had anything.

    :param deleted: if given, no project but these may be cut off.
    """
    agents = AgentClient(
        transport.connect(conf), functools.partial(recipients.route, database)
    )
    audit = Audit(conf, "manage")
    any_events = False
    try:
        for project_id in project_ids:

            def work(
                uow: unit_of_work.UnitOfWork, project_id: str = project_id
            ) -> list[Event]:
                # Under the lock, since asking Keystone can take minutes.
                if deleted is not None and (
                    living := purge.users(uow.connection, project_id) - deleted
                ):
                    raise _InUse(living)
                purge.purge(uow, project_id)
                if conf.command.dry_run:
                    raise _DryRun(uow.events)
                return uow.events

            try:
                events = unit_of_work.commit(database, agents, audit, work)
            except _DryRun as dry_run:
                (events,) = dry_run.args
            except _InUse as in_use:
                print(
                    f"Keeping project {project_id}: its channels or bindings "
                    f"are used by {listed(sorted(in_use.args[0]))}. To cut "
                    "them off, purge it by its id."
                )
                continue
            any_events |= bool(events)
            if conf.command.deleted:
                print(f"Project {project_id}:")
            counts = collections.Counter(event.type for event in events)
            for kind, count in sorted(counts.items()):
                _, resource, action = kind.split(".")
                print(f"{action} {resource}: {count}")
    finally:
        agents.flush()
        audit.flush()
    return any_events
