"""``channelsvc-status upgrade check``: can this release run here?

It is run with the new code before ``db sync``, so the checks read only
columns that every release has.
"""

from collections.abc import Callable, Sequence
import time

from oslo_config import cfg
from oslo_upgradecheck import upgradecheck
from oslo_upgradecheck.upgradecheck import Code, Result
import sqlalchemy as sa

from channelsvc import conf as options
from channelsvc.background import first_line
from channelsvc.cmd import launch
from channelsvc.db import engine, migration
from channelsvc.db.tables.intent import channels
from channelsvc.db.tables.observed import agents
from channelsvc.inventory.neutron_api import NeutronApi
from channelsvc.inventory.source import InventoryError
from channelsvc.model.base import listed
from channelsvc.model.observed.agent import MISSED_REPORTS
from channelsvc.rpc import health, transport


def check_schema(conf: cfg.ConfigOpts) -> Result:
    found = migration.current(engine.Database(conf))
    if found == migration.head():
        return Result(Code.SUCCESS)
    if found is None:
        return Result(
            Code.FAILURE,
            "The database has no schema. Check [database] connection, or "
            "run 'channelsvc-manage db sync' if this is a new installation.",
        )
    if found > str(migration.head()):  # Revisions are numbered in order.
        return Result(
            Code.FAILURE,
            f"Revision {found} is from a newer release. Install that "
            "release, or restore the database from a backup.",
        )
    return Result(
        Code.WARNING,
        f"The schema is at revision {found}. Run 'channelsvc-manage db sync' "
        "before you restart the services.",
    )


def check_keys(conf: cfg.ConfigOpts) -> Result:
    """A controller needs a key to write with, and one for each secret."""
    database = engine.Database(conf)
    database.keys.encrypt("")
    query = sa.select(channels.c.secrets).where(channels.c.secrets.isnot(None))
    with database.reading() as connection:
        for token in connection.scalars(query):
            database.keys.decrypt(token)
    return Result(Code.SUCCESS)


def check_agents(conf: cfg.ConfigOpts) -> Result:
    """Agents may lag one release, so the last upgrade must be finished."""
    overdue = agents.c.reported_at + MISSED_REPORTS * agents.c.report_interval
    query = sa.select(agents.c.host, agents.c.version, overdue < time.time())
    with engine.Database(conf).reading() as connection:
        rows = connection.execute(query).all()
    older = {version for _, version, _ in rows} - {options.version()}
    if len(older) > 1:
        return Result(
            Code.WARNING,
            f"Agents run the releases {listed(sorted(older))}, and may lag "
            "only one. Bring them to one release first; see 'openstack "
            "channel agent list'.",
        )
    if silent := {host for host, _, is_silent in rows if is_silent}:
        return Result(
            Code.WARNING,
            f"No report comes from {listed(sorted(silent))}. Start the agent "
            "there, or forget the host with 'openstack channel agent delete'.",
        )
    return Result(Code.SUCCESS)


def check_neutron(conf: cfg.ConfigOpts) -> Result:
    """The account must log in, hold the service role and see subnets."""
    if conf.inventory.driver != "neutron":
        return Result(Code.SUCCESS, "The inventory is not Neutron's.")
    NeutronApi(conf).check_subnets_shown()
    return Result(Code.SUCCESS)


def check_broker(conf: cfg.ConfigOpts) -> Result:
    """The broker must accept our queue options, and a conductor listen."""
    bus = transport.connect(conf)
    where = conf.get_location("transport_url")
    unset = where and where.location == cfg.Locations.opt_default
    if unset and conf.inventory.driver != "neutron":
        return Result(Code.SUCCESS, "None is set, as in a standalone service.")
    found = health.check(bus)
    if found.cause:
        return Result(Code.FAILURE, found.cause)
    if found.broker == "unknown":
        return Result(Code.SUCCESS, "Only RabbitMQ can be checked.")
    if found.conductor == "down":
        return Result(
            Code.WARNING,
            "No conductor listens on the broker. Start channelsvc-conductor, "
            "or read its log.",
        )
    return Result(Code.SUCCESS)


def _reported(
    check: Callable[[cfg.ConfigOpts], Result],
) -> Callable[["Checks"], Result]:
    """Turn what an operator can fix into a failure of that check alone."""

    def run(checks: "Checks") -> Result:
        try:
            return check(checks.conf)
        except engine.FAILURES as error:
            cause = first_line(error)
            return Result(Code.FAILURE, f"Cannot read the database: {cause}")
        except (InventoryError, ValueError) as error:
            return Result(Code.FAILURE, str(error))

    return run


class Checks(upgradecheck.UpgradeCommands):
    _upgrade_checks = (
        ("Database schema", _reported(check_schema)),
        ("Fernet keys", _reported(check_keys)),
        ("Agents", _reported(check_agents)),
        ("Neutron", _reported(check_neutron)),
        ("Broker", _reported(check_broker)),
    )

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self.conf = conf


def main(arguments: Sequence[str] | None = None) -> int:
    conf = options.new()
    upgradecheck.register_cli_options(conf, Checks(conf))
    conf.set_override("use_stderr", True)  # The results go to stdout.
    launch.configure(arguments, conf)
    upgradecheck.CONF = conf  # Where the library looks for --json.
    return int(upgradecheck.run(conf))
