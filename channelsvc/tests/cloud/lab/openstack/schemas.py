"""Create the databases once, and copy them for every later boot."""

import concurrent.futures
import pathlib
import shutil

from channelsvc.tests import daemon, servers
from channelsvc.tests.cloud.lab import cache, layout

DATABASES = (
    "keystone",
    "neutron",
    "placement",
    "nova_api",
    "nova",
    "nova_cell0",
)
STEPS = {
    "neutron-db-manage": ["upgrade heads"],
    "nova-manage": [
        "api_db sync",
        "cell_v2 map_cell0",
        "cell_v2 create_cell --name cell1",
        "db sync",
    ],
    "keystone-manage": [
        "db_sync",
        f"bootstrap --bootstrap-password {servers.PASSWORD}"
        f" --bootstrap-region-id {layout.REGION}"
        f" --bootstrap-public-url {layout.KEYSTONE_URL}"
        f" --bootstrap-internal-url {layout.KEYSTONE_URL}",
    ],
    "placement-manage": ["db sync"],
}


# The scheduler would take a minute to discover the compute host.
MAP_HOST = """
    insert into nova_api.host_mappings (cell_id, host)
    select id, 'controller' from nova_api.cell_mappings where name = 'cell1'
"""


def _manage(program: str) -> None:
    settings = layout.ETC / f"{program.partition('-')[0]}.conf"
    for step in STEPS[program]:
        daemon.run(
            layout.BIN / program, "--config-file", settings, *step.split()
        )


def start(database: servers.MariaDB) -> None:
    """Start the server with every OpenStack schema in place."""
    saved = cache.schemas(repr((DATABASES, STEPS, MAP_HOST, database.url(""))))
    with cache.locked(saved):
        _start(database, saved)


def _start(database: servers.MariaDB, saved: pathlib.Path) -> None:
    if saved.exists():
        shutil.copytree(saved, database.data)
    database.prepare()
    database.start()
    if saved.exists():
        return
    for name in DATABASES:
        database.create_database(name, charset="utf8mb3")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(_manage, STEPS))
    database.execute(MAP_HOST)
    database.stop()
    partial = saved.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    shutil.copytree(database.data, partial)
    partial.rename(saved)
    database.start()
