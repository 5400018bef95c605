"""HAProxy for many networks, in as little memory as it can be had.

It has no UDP, and it tells the backend the network but not the guest, so it
does less than the service that it is compared with.
"""

from collections.abc import Iterator, Sequence
import contextlib
import pathlib
import subprocess

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.tests.bench.density import footprint, tenants

ENDPOINTS = (
    tenants.Endpoint("tcp", 9081, False),
    tenants.Endpoint("http", 9080, False),
)

#: Stands beside their memory, wherever that is shown.
LIMITS = (
    "Neither HAProxy set-up carries UDP or tells the backend which guest "
    "calls. The single one must be reloaded for each bind and unbind."
)

# One thread, no master, no caches, small buffers, few connections, and no
# second proxy to reach the backend through.
_CONFIG = """\
global
    nbthread 1
    maxconn {connections}
    tune.bufsize 4096
    tune.pattern.cache-size 0
    tune.ssl.cachesize 0
defaults
    timeout connect 5s
    timeout client 5m
    timeout server 5m
listen tcp
{0}
    unique-id-format %[so_name]
    server backend unix@tcp.sock send-proxy-v2 proxy-v2-options unique-id
listen http
{1}
    mode http
    http-request set-header X-Network-Id %[so_name]
    server backend unix@http.sock
"""


def one_each(
    directory: pathlib.Path,
    networks: Sequence[tenants.Network],
    sizes: Sequence[int],
) -> dict[int, int]:
    """Return the bytes taken by a process in each namespace, at each size."""
    found: dict[int, int] = {}
    pids: list[int] = []
    with contextlib.ExitStack() as stack:
        for size in sizes:
            for network in networks[len(pids) : size]:
                with network.site.entered():
                    running = _running(directory, [network], shared=False)
                    pids.append(stack.enter_context(running))
                tenants.await_served([network], ENDPOINTS)
            found[size] = footprint.alone_bytes(pids)
    return found


def one_for_all(
    directory: pathlib.Path,
    networks: Sequence[tenants.Network],
    sizes: Sequence[int],
) -> dict[int, int]:
    """Return the bytes taken by one process that binds in each namespace."""
    found = {}
    for size in sizes:
        with _running(directory, networks[:size], shared=True) as pid:
            tenants.await_served(networks[:size], ENDPOINTS)
            found[size] = footprint.alone_bytes([pid])
    return found


@contextlib.contextmanager
def _running(
    directory: pathlib.Path, networks: Sequence[tenants.Network], shared: bool
) -> Iterator[int]:
    binds = [
        "\n".join(
            f"    bind {LINK_LOCAL_IPV4}:{endpoint.port} name {each.id}"
            + (f" namespace {each.site.name}" if shared else "")
            for each in networks
        )
        for endpoint in ENDPOINTS
    ]
    config = directory / "peer.cfg"
    config.write_text(
        _CONFIG.format(*binds, connections=1024 if shared else 64)
    )
    with subprocess.Popen(["haproxy", "-f", config], cwd=directory) as process:
        try:
            yield process.pid
        finally:
            process.kill()
