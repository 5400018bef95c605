"""A host with channels and our metadata, beside one with Neutron's alone.

Neutron's side is its HAProxy for each network, configured from Neutron's own
templates. Its metadata agent is left out, which favours Neutron.
"""

from collections.abc import Iterator, Sequence
import contextlib
import pathlib
import subprocess
import time

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.tests import daemon
from channelsvc.tests.bench import density
from channelsvc.tests.bench.density import echo, footprint, tenants
from channelsvc.tests.bench.density.host import (
    LARGE_PROJECT,
    SMALL_PROJECT,
    Host,
)
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.cloud.lab import cache, releases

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
    host = Host(effort.directory)
    host.offer()
    _offer_metadata(host)
    for each in 2, size:
        host.grow(each)
    host.start()
    tenants.await_served(
        host.networks,
        [tenants.Endpoint("http", 80)],
        b"x-instance-id-signature",
    )
    time.sleep(effort.size(density.FIRST_SAMPLE, 0))
    ours = host.memory()
    host.service.crash_host()
    theirs = _neutrons(effort.directory, host.networks)
    yield Figure(
        f"Memory with metadata at {size:,} networks",
        "MB",
        {OURS: [ours / 1e6], NEUTRON: [theirs / 1e6]},
        Target(at_most=1 / 20, peer=NEUTRON),
    )


def _offer_metadata(host: Host) -> None:
    call = host.service.call
    channel = {
        "name": "metadata",
        "visibility": "public",
        "backends": [{"host": echo.HOST, "port": echo.PORTS["http"]}],
        "signing_secret": "secret",
        **call("GET", "/presets/nova-metadata", "1.2")["preset"]["channel"],
    }
    rule = {
        "channel_id": call("POST", "/channels", "1.2", channel=channel)[
            "channel"
        ]["id"],
        "project_ids": [SMALL_PROJECT, LARGE_PROJECT],
        "mandatory": True,
    }
    call("POST", "/rules", rule=rule)


def _neutrons(
    directory: pathlib.Path, networks: Sequence[tenants.Network]
) -> int:
    """Return the bytes that Neutron's proxies take, each having served."""
    python = cache.openstack_virtualenv(releases.NEWEST) / "bin/python"
    template = daemon.run(str(python), "-W", "ignore", "-c", _TEMPLATE)
    config, pids = directory / "neutron.cfg", []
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
            config.write_text(template % (values | timeouts))
            with network.site.entered():
                process = subprocess.Popen(
                    ["haproxy", "-db", "-q", "-f", config]
                )
            stack.enter_context(process)
            stack.callback(process.kill)
            pids.append(process.pid)
            tenants.await_served(
                [network], [tenants.Endpoint("http", 80, False)]
            )
        return footprint.alone_bytes(pids)
