"""Neutron, with either the OVN or the Open vSwitch mechanism driver."""

import abc
import os

from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts, infrastructure, wsgi


class Neutron(abc.ABC):
    name: str
    agent_count: int

    @abc.abstractmethod
    def prepare(self) -> None:
        """Set up what must exist before Neutron starts."""

    def rpc_servers(self) -> list[daemon.Daemon]:
        return []

    @abc.abstractmethod
    def agents(self) -> list[daemon.Daemon]: ...

    def compute_agents(self, host: hosts.Host) -> list[daemon.Daemon]:
        """Return what more the gateway must run to have guests of its own."""
        return []

    def broker_clients(self) -> list[list[daemon.Daemon]]:
        """Return what uses the broker, in groups that start in this order."""
        return [[self.api()]]

    @property
    def _files(self) -> list[str]:
        return ["neutron.conf", f"{self.name}.ini", "guide/neutron.conf"]

    def api(self) -> daemon.Daemon:
        return wsgi.service(
            "neutron",
            "neutron.wsgi.api",
            9696,
            OS_NEUTRON_CONFIG_DIR=str(layout.ETC),
            OS_NEUTRON_CONFIG_FILES=";".join(self._files),
            # Outside uWSGI, Neutron reads its worker count from this.
            ASGI_WORKERS="1",
        )

    def _program(
        self, name: str, *files: str, host: hosts.Host = hosts.CONTROLLER
    ) -> daemon.Daemon:
        return host.service(
            name,
            layout.BIN / name,
            *(
                f"--config-file={layout.ETC / file}"
                for file in (*self._files, *files)
            ),
            # Agents start privsep-helper by name.
            PATH=f"{layout.BIN}:{os.environ['PATH']}",
            OS_OVS__LOCAL_IP=host.tunnel_address,
            OS_OVS__BRIDGE_MAPPINGS=host.bridge_mappings,
        )

    def rpc_server(self, *queues: str) -> daemon.Daemon:
        """Return a server that is ready once it reads these queues."""
        server = self._program("neutron-rpc-server")
        server.ready = lambda: infrastructure.have_consumers(*queues)
        return server

    def agents_alive(self) -> bool:
        agents = accounts.user("admin").network.get("/agents")
        return sum(agent["alive"] for agent in agents) >= self.agent_count


class Ovn(Neutron):
    name = "ovn"
    agent_count = 3

    def prepare(self) -> None:
        for name in ("nb", "sb"):
            database = layout.STATE / f"ovn-{name}.db"
            socket = database.with_suffix(".sock")
            schema = f"/usr/share/ovn/ovn-{name}.ovsschema"
            daemon.run("ovsdb-tool", "create", database, schema)
            hosts.CONTROLLER.service(
                f"ovn-{name}",
                *("ovsdb-server", database, "-vsyslog:off"),
                f"--remote=punix:{socket}",
                ready=socket.exists,
            ).start()
        hosts.CONTROLLER.service(
            "ovn-northd",
            *("ovn-northd", "-vsyslog:off"),
            f"--ovnnb-db=unix:{layout.STATE}/ovn-nb.sock",
            f"--ovnsb-db=unix:{layout.STATE}/ovn-sb.sock",
        ).launch()
        for host in hosts.ALL:
            host.shell(f"""
                ovs-vsctl set open . \
                external_ids:system-id=$(</proc/sys/kernel/random/uuid) \
                external_ids:hostname={host.name} \
                external_ids:ovn-remote=unix:{layout.STATE}/ovn-sb.sock \
                external_ids:ovn-encap-type=geneve \
                external_ids:ovn-encap-ip={host.tunnel_address} \
                external_ids:ovn-bridge-datapath-type=netdev \
                external_ids:ovn-bridge-mappings={host.bridge_mappings}
            """)

    def agents(self) -> list[daemon.Daemon]:
        return [
            self._program("neutron-ovn-metadata-agent", "metadata.ini"),
            *(
                host.service(
                    "ovn-controller", "ovn-controller", "-vsyslog:off"
                )
                for host in hosts.ALL
            ),
        ]

    def compute_agents(self, host: hosts.Host) -> list[daemon.Daemon]:
        agent = self._program(
            "neutron-ovn-metadata-agent", "metadata.ini", host=host
        )
        # The hosts share /run.
        agent.environment = {
            **agent.environment,
            "OS_DEFAULT__STATE_PATH": f"{layout.STATE}/neutron-{host.name}",
            "OS_DEFAULT__METADATA_PROXY_SOCKET": f"/run/metadata-{host.name}",
        }
        return [agent]


class OpenVSwitch(Neutron):
    name = "ovs"
    agent_count = 5

    def prepare(self) -> None:
        """The agents make what they need."""

    def rpc_servers(self) -> list[daemon.Daemon]:
        return [self.rpc_server("q-plugin", "q-l3-plugin", "q-reports-plugin")]

    def broker_clients(self) -> list[list[daemon.Daemon]]:
        return [[self.api(), *self.rpc_servers()], self.agents()]

    def agents(self) -> list[daemon.Daemon]:
        return [
            self._program("neutron-dhcp-agent"),
            self._program("neutron-l3-agent"),
            self._program("neutron-metadata-agent", "metadata.ini"),
            *(
                self._program("neutron-openvswitch-agent", host=host)
                for host in hosts.ALL
            ),
        ]


BACKENDS = {backend.name: backend for backend in (Ovn(), OpenVSwitch())}
