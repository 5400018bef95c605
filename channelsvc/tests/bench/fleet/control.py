"""A controller that follows the stand-in for Neutron, and what it stores."""

from collections.abc import Collection
import pathlib
import re
import time

from oslo_config import cfg

from channelsvc import conf as options
from channelsvc.audit import Audit
from channelsvc.batches import batches
from channelsvc.conductor.sync.inventory_sync import InventorySync
from channelsvc.db.engine import Database
from channelsvc.inventory import nova
from channelsvc.inventory.neutron import BATCH, NeutronInventory
from channelsvc.inventory.neutron_api import NeutronApi
from channelsvc.rpc import transport
from channelsvc.rpc.agent import AgentClient
from channelsvc.tests.bench.controller import DATABASE, Controller
from channelsvc.tests.bench.fleet import neutron
from channelsvc.tests.bench.fleet.layout import Layout

CONFIG = f"""\
[inventory]
driver = neutron
[neutron]
auth_type = v3password
auth_url = {neutron.URL}/v3
user_id = channelsvc
password = secret
project_id = service
endpoint_override = {neutron.URL}
[nova]
auth_section = neutron
endpoint_override = {neutron.URL}
"""


def read_config(path: pathlib.Path) -> cfg.ConfigOpts:
    return options.parse(options.new(), [f"--config-file={path}"])


class ControlPlane(Controller):
    # Room for all the tables, and the log's default size.
    database_settings = (
        "--innodb-buffer-pool-size=1G",
        "--innodb-log-file-size=96M",
    )

    def __init__(self, directory: pathlib.Path, extra_config: str) -> None:
        super().__init__(directory, CONFIG + extra_config)

    def writes(self) -> tuple[int, int]:
        """Count the statements that have written, and their rows."""
        words = self.database.execute("show global status").split("\n")
        status = dict(line.partition("\t")[::2] for line in words)
        statements = "Com_insert", "Com_update", "Com_delete"
        rows = "Handler_write", "Handler_update", "Handler_delete"
        return (
            sum(int(status[name]) for name in statements),
            sum(int(status[name]) for name in rows),
        )

    def dead_agents(self) -> list[str]:
        found = self.call("GET", "/agents?alive=false")["agents"]
        return [each["host"] for each in found]

    def count(self, table: str) -> int:
        query = f"select count(*) from {DATABASE}.{table}"
        return int(self.database.execute(query))

    def reported_bindings(self) -> int:
        """Count each binding on each host, in a row or in a summary."""
        query = f"select document from {DATABASE}.binding_summaries"
        ids = re.findall(r'"[-0-9a-f]{36}\b', self.database.execute(query))
        return len(ids) + self.count("binding_reports")

    def await_reports(self, hosts: int, timeout: float) -> None:
        """Wait until SQL has all that so many hosts have to say."""
        deadline = time.monotonic() + timeout
        whole = "agents where report_sequence is not null"
        while (left := hosts - self.count(whole)) > 0:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{left} agents made no full report")
            time.sleep(0.5)

    def database_bytes(self) -> int:
        files = (self.database.data / DATABASE).iterdir()
        return sum(each.stat().st_size for each in files)

    def check_health(self) -> None:
        for each in self.api, self.conductor:
            log = each.log.read_text(errors="replace")
            if not each.pid or " ERROR " in log:
                start = max(log.find(" ERROR "), 0)
                raise RuntimeError(f"{each.name} failed:{log[start:][:4000]}")


class _KnownServers(nova.Servers):
    def __init__(self, layout: Layout) -> None:
        self._owners = {
            guest.server_id: network.project_id
            for network in layout.networks.values()
            for guest in network.guests
        }

    def projects(self, server_ids: Collection[str]) -> dict[str, str | None]:
        return {key: self._owners[key] for key in server_ids}


class FirstCopy:
    """Fills SQL with the conductor's own code, but without asking Nova.

    A request for each of 100,000 servers would take most of the benchmark's
    time, and a deployment makes them only once.
    """

    def __init__(self, config: pathlib.Path, layout: Layout) -> None:
        conf = read_config(config)
        self._mirror = InventorySync(
            NeutronInventory(NeutronApi(conf), _KnownServers(layout), []),
            Database(conf),
            AgentClient(transport.connect(conf)),
            Audit(conf, "conductor"),
        )

    def copy(self, network_ids: list[str]) -> None:
        for batch in batches(network_ids, BATCH):
            self._mirror.copy(batch)
