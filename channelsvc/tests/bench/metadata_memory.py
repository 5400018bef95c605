"""A host with channels and our metadata, beside one with Neutron's alone.

Our agent has ``serve_metadata``, and plugs each metadata port itself.
Neutron's side is its HAProxy for each network, configured from Neutron's own
templates. Its metadata agent is left out, which favours Neutron.
"""

from collections.abc import Iterator, Sequence
import contextlib
import os
import pathlib
import subprocess
import time

from channelsvc.agent.gateway.port_namespace import PortNamespace
from channelsvc.agent.sites import namespaces
from channelsvc.agent.sites.site import METADATA_PREFIX
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.tests import daemon, switch
from channelsvc.tests.bench import density
from channelsvc.tests.bench.density import footprint, host, proxies, tenants
from channelsvc.tests.bench.density.installation import Installation
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.bench.fleet import control, neutron
from channelsvc.tests.bench.fleet.layout import Layout
from channelsvc.tests.cloud.lab import cache, releases

METADATA = tenants.Endpoint("http", 80)
#: Seconds in which every periodic task of the agent has run.
_SETTLING = 65
NEUTRON = "Neutron's metadata proxies"

_TEMPLATE = """
from neutron.agent.metadata import driver_base
from neutron.agent.ovn.metadata import driver
from neutron.common import metadata
print(metadata.METADATA_HAPROXY_GLOBAL, driver_base._UNLIMITED_CONFIG_TEMPLATE,
      driver._HEADER_CONFIG_TEMPLATE)
"""
_TIMEOUTS = "http_request", "connect", "client", "server", "http_keep_alive"


def measure(effort: Effort) -> Iterator[Figure]:
    size = effort.size(1000, 5)
    density.start_backend(effort)
    _start_switch(effort.directory)
    layout = Layout(1, size)
    neutron.Neutron(layout)
    service = Installation(
        effort.directory, control.CONFIG, "serve_metadata = true"
    )
    control.FirstCopy(service.config_file, layout).copy([*layout.networks])
    service.conductor.launch()
    _offer(service)
    service.agent.launch()
    networks = _wire_guests(service, layout)
    tenants.await_served(networks, host.ENDPOINTS)
    tenants.await_served(networks, [METADATA], b"x-instance-id-signature")
    time.sleep(effort.size(_SETTLING, 0))
    parts = {name: service.family(name) for name in ("relay", "haproxy")}
    every = service.host_processes()
    parts["agent"] = every.difference(*parts.values())
    ours = footprint.alone_bytes(every)
    yield Figure(
        "Memory of each of our processes, alone",
        "MB",
        {name: [footprint.alone_bytes(parts[name]) / 1e6] for name in parts},
    )
    service.crash_host()
    theirs = _neutrons(effort.directory, networks)
    single = proxies.one_for_all(effort.directory, networks, [size])[size]
    yield Figure(
        f"Memory with metadata at {size:,} networks",
        "MB",
        {
            OURS: [ours / 1e6],
            NEUTRON: [theirs / 1e6],
            density.SINGLE: [single / 1e6],
        },
        Target(at_most=1 / 20, peer=NEUTRON),
        "The single HAProxy serves no metadata and no UDP, does not tell the "
        "backend which guest calls, and must be reloaded for each bind.",
    )


def _start_switch(directory: pathlib.Path) -> None:
    """Its ports carry nothing, which spares polling a thousand of them."""
    os.environ["OVS_RUNDIR"] = str(directory)
    for server in switch.servers(directory, "--enable-dummy=override"):
        server.start()
    switch.add_integration_bridge()


def _offer(service: Installation) -> None:
    preset = service.call("GET", "/presets/nova-metadata", "1.2")["preset"]
    metadata = {"name": "metadata", "signing_secret": "secret"}
    for channel in (
        *map(host.channel, host.ENDPOINTS),
        host.channel(METADATA) | preset["channel"] | metadata,
    ):
        public = channel | {"visibility": "public"}
        made = service.call("POST", "/channels", "1.2", channel=public)
        rule = {"channel_id": made["channel"]["id"], "all_networks": True}
        service.call("POST", "/rules", rule=rule | {"mandatory": True})


def _wire_guests(
    service: Installation, layout: Layout
) -> list[tenants.Network]:
    """Give each network a guest, as soon as the agent has plugged it."""
    wired: dict[str, tenants.Network] = {}
    while len(wired) < len(layout.networks):
        service.check_agent()
        time.sleep(1)
        on_switch = switch.vsctl("list-ports br-int").split()
        for name in namespaces.names() - wired.keys():
            owner, _, key = name.removeprefix(METADATA_PREFIX).partition("-")
            port = PortNamespace(owner, key, METADATA_PREFIX)
            if port.veth in on_switch:
                tenancy = layout.networks[key]
                wired[name] = tenants.PluggedNetwork(tenancy, port)
                wired[name].wire()
    return list(wired.values())


def _neutrons(
    directory: pathlib.Path, networks: Sequence[tenants.Network]
) -> int:
    """Return the bytes that Neutron's proxies take, each having served."""
    python = cache.openstack_virtualenv(releases.NEWEST) / "bin/python"
    template = daemon.run(str(python), "-W", "ignore", "-c", _TEMPLATE)
    pids = []
    with contextlib.ExitStack() as stack:
        for network in networks:
            values = {
                "log_level": "info",
                "log_tag": network.id,
                "user": "root",
                "group": "root",
                "pidfile": directory / "neutron.pid",
                "host": LINK_LOCAL_IPV4,
                "port": 80,
                "bind_v6_line": "",
                "unix_socket_path": directory / "http.sock",
                "res_type": "Network",
                "res_id": network.id,
            }
            timeouts = {f"timeout_{name}": 30 for name in _TIMEOUTS}
            config = directory / f"{network.id}.cfg"
            config.write_text(template % (values | timeouts))
            with network.site.entered():
                process = subprocess.Popen(
                    ["haproxy", "-db", "-q", "-f", config]
                )
            stack.enter_context(process)
            stack.callback(process.kill)
            pids.append(process.pid)
        tenants.await_served(networks, [METADATA._replace(names_guest=False)])
        return footprint.alone_bytes(pids)
