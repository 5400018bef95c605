"""channelsvc-manage: the schema, keys, deleted projects and Neutron ports."""

import argparse
from collections.abc import Sequence
import sys
import time
from typing import Any

from oslo_config import cfg
from oslo_log import log
import sqlalchemy as sa

from channelsvc import conf as options
from channelsvc.cmd import launch, manage_projects
from channelsvc.db import engine, migration
from channelsvc.db.engine import Database
from channelsvc.db.intent import channels
from channelsvc.db.observed import leases, placements, tunnels
from channelsvc.inventory.neutron_api import NeutronApi
from channelsvc.inventory.own_ports import OwnPorts
from channelsvc.inventory.source import InventoryError


def _sync(conf: cfg.ConfigOpts, database: Database) -> None:
    """Create or upgrade the schema, and make keys if there are none."""
    migration.sync(conf)
    print(f"The schema is at revision {migration.current(database)}.")


def _version(conf: cfg.ConfigOpts, database: Database) -> None:
    """Print the revision of the schema."""
    print(migration.current(database) or "none")


def _rotate(conf: cfg.ConfigOpts, database: Database) -> None:
    """Start to encrypt with the staged key, and stage another."""
    number = database.keys.rotate()
    print(
        f"Key {number} now encrypts. Copy {database.keys.directory} to the "
        "other controllers, then run 'keys reencrypt'."
    )


def _reencrypt(conf: cfg.ConfigOpts, database: Database) -> None:
    """Encrypt all secrets with the current key."""
    moved, left = database.change(
        lambda connection: channels.reencrypt(connection, database.keys)
    )
    print(f"Moved the secrets of {moved} channel(s) to the current key.")
    if hosts := database.change(
        lambda connection: tunnels.reencrypt(connection, database.keys)
    ):
        print(f"Moved the tunnel keys of {hosts} host(s) too.")
    if left:
        raise ValueError(
            f"no key decrypts the secrets of channel(s) {', '.join(left)}; "
            "restore their key, or delete them"
        )


def _prune(conf: cfg.ConfigOpts, database: Database) -> None:
    """Delete the old keys, unless a secret still needs one."""
    with database.reading() as connection:
        stored = {
            "channel": channels.ciphertexts(connection).values(),
            "host": tunnels.ciphertexts(connection).values(),
        }
    for owner, tokens in stored.items():
        if stale := sum(not database.keys.is_current(x) for x in tokens):
            raise ValueError(
                f"the secrets of {stale} {owner}(s) are not under the current "
                "key; run 'keys reencrypt' first"
            )
    print(f"Deleted {len(database.keys.prune())} old key(s).")


def _delete_ports(conf: cfg.ConfigOpts, database: Database) -> None:
    """Delete the Neutron ports of all bindings in port mode."""
    dry_run = conf.command.dry_run

    def forget_placements(connection: sa.Connection) -> None:
        if leases.any_held(connection, time.time()):
            raise ValueError(
                "a conductor is running, or was killed a moment ago; stop "
                "the conductors on every controller, then try again"
            )
        # A conductor that starts later then makes new ports. Otherwise it
        # would take these for ones that their networks' owners deleted.
        for binding_id in placements.find(connection):
            placements.delete(connection, binding_id)

    if conf.inventory.driver == "static":
        print("The static inventory makes no Neutron ports.")
        return
    ports = OwnPorts(NeutronApi(conf))
    found = ports.find()
    if not dry_run:
        database.write(forget_placements)
    for port in found:
        if not dry_run:
            ports.delete(port.id)
        done = "Would delete" if dry_run else "Deleted"
        print(f"{done} port {port.id} of binding {port.binding_id}")
    if not found:
        print("Neutron has no port of this service.")


_COMMANDS = {
    "db": ("The database.", {"sync": _sync, "version": _version}),
    "keys": (
        "The Fernet keys.",
        {"rotate": _rotate, "reencrypt": _reencrypt, "prune": _prune},
    ),
    "project": (
        "Projects, and what deleted ones have left behind.",
        {
            "list": manage_projects.list_projects,
            "purge": manage_projects.purge_projects,
        },
    ),
    "ports": ("The service's Neutron ports.", {"delete": _delete_ports}),
}


def _add_commands(groups: Any) -> None:
    for group, (summary, commands) in _COMMANDS.items():
        parser: argparse.ArgumentParser = groups.add_parser(
            group, help=summary
        )
        actions = parser.add_subparsers(dest="action", required=True)
        for name, run in commands.items():
            action = actions.add_parser(name, help=run.__doc__)
            action.set_defaults(run=run)
            if run is manage_projects.list_projects:
                manage_projects.add_list_arguments(action)
            if run is manage_projects.purge_projects:
                manage_projects.add_purge_arguments(action)
            if run in (manage_projects.purge_projects, _delete_ports):
                action.add_argument(
                    "--dry-run",
                    action="store_true",
                    help="Only say what would be done.",
                )


def main(arguments: Sequence[str] | None = None) -> int:
    conf = options.new()
    conf.register_cli_opt(
        cfg.SubCommandOpt("command", title="commands", handler=_add_commands)
    )
    conf.set_default("use_stderr", True)
    quiet = ["alembic=WARNING", "neutronclient=ERROR"]
    conf.set_default(
        "default_log_levels", [*log.get_default_log_levels(), *quiet]
    )
    launch.configure(arguments, conf)
    try:
        database = Database(conf)
        try:
            conf.command.run(conf, database)
        finally:
            database.close()
    except engine.FAILURES as error:
        cause = str(error).partition("\n")[0]
        print(f"channelsvc-manage: the database: {cause}", file=sys.stderr)
        return 1
    except (OSError, ValueError, InventoryError) as error:
        print(f"channelsvc-manage: {error}", file=sys.stderr)
        return 1
    return 0
