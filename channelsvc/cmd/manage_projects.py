"""``channelsvc-manage project``: what projects have here, and purging it."""

import argparse
import collections
from collections.abc import Iterable
import re

from oslo_config import cfg

from channelsvc.audit import Audit, Event
from channelsvc.db import purge, unit_of_work
from channelsvc.db.engine import Database
from channelsvc.inventory.projects import Projects
from channelsvc.model import text
from channelsvc.model.base import listed
from channelsvc.rpc import transport
from channelsvc.rpc.agent import AgentClient

_DRY_RUN = "This is a dry run: nothing was changed."


class _DryRun(Exception):
    """Rolls the transaction back, carrying what it would have done."""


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
        "channels other projects still use.",
    )


def list_projects(conf: cfg.ConfigOpts, database: Database) -> None:
    """List the projects that have anything here, and how much."""
    found = _holdings(conf, database)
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
) -> dict[str, purge.Holdings]:
    """Return the projects that the command is about, or raise."""
    with database.reading() as connection:
        found = purge.holdings(connection)
        owners = purge.network_owners(connection)
    if not conf.command.deleted:
        return found
    return {x: found[x] for x in Projects(conf).deleted(found, owners)}


def _purge_deleted(conf: cfg.ConfigOpts, database: Database) -> None:
    found = _holdings(conf, database)
    if conf.command.dry_run:
        print(_DRY_RUN)
    if not found:
        print("No deleted project has anything here.")
    unused = []
    for project_id, each in sorted(found.items()):
        if users := sorted(each.used_by - found.keys()):
            print(
                f"Keeping project {project_id}: its channels are bound by "
                f"{listed(users)}. To cut them off, purge it by its id."
            )
        else:
            unused.append(project_id)
    _purge(conf, database, unused)


def _purge(
    conf: cfg.ConfigOpts, database: Database, project_ids: Iterable[str]
) -> bool:
    """Purge each in a transaction of its own; tell if any had anything."""
    agents = AgentClient(transport.connect(conf))
    audit = Audit(conf, "manage")
    any_events = False
    try:
        for project_id in project_ids:

            def work(
                uow: unit_of_work.UnitOfWork, project_id: str = project_id
            ) -> list[Event]:
                purge.purge(uow, project_id)
                if conf.command.dry_run:
                    raise _DryRun(uow.events)
                return uow.events

            try:
                events = unit_of_work.commit(database, agents, audit, work)
            except _DryRun as dry_run:
                (events,) = dry_run.args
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
