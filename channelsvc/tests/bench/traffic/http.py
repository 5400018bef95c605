"""Kept-alive HTTP, beside HAProxy with no relay in front of it."""

from collections.abc import Iterator
import functools
import re

from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.render import config, headers
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.model.wire.plan import ChannelPlan
from channelsvc.sandbox.topology import TenantNetwork
from channelsvc.tests.bench import backend_host, latency, load, peers
from channelsvc.tests.bench.backend_host import BackendHost
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.bench.traffic import comparison
from channelsvc.tests.bench.traffic.comparison import Contender

SINGLE = "single HAProxy"
NO_RELAY = "our rules, no relay"
CONNECTIONS = 64


def _rules(effort: Effort, network: TenantNetwork) -> str:
    """Return our header and connection rules, less limits and refusals.

    The peer looks a caller up once for each connection, as the relay does.
    """
    callers = effort.directory / "callers.map"
    callers.write_text(
        "".join(
            f"{guest.address} {guest.port_id}|{guest.instance_id}\n"
            for guest in network.guests
        )
    )
    plan = ChannelPlan.model_validate(
        {
            "id": network.id,
            "revision": 1,
            "protocol": "http",
            "ports": [80],
            "backends": [{"host": backend_host.ADDRESS}],
        }
    )
    values = {
        "channel_id": f"str({plan.id})",
        "network_id": f"str({network.id})",
        "project_id": f"str({network.project_id})",
        "port_id": f"src,map_ip({callers}),field(1,|)",
        "instance_id": f"src,map_ip({callers}),field(2,|)",
        "ip": "src,concat()",
    }
    return "\n".join(
        [
            "mode http",
            "http-reuse never",
            *(
                f"tcp-request session set-var(sess.{name}) {value}"
                for name, value in values.items()
            ),
            *headers.rewrites(HttpChannel(plan, {})),
            f"server backend {backend_host.ADDRESS}:{peers.WEB_PORT}",
        ]
    )


def _without_relay(effort: Effort, network: TenantNetwork, port: int) -> str:
    """Return our HAProxy's own configuration, listening in the network.

    It shows the least that any way round the relay could cost. Every caller
    is admitted, with the ids of the network's last guest.
    """
    (path,) = effort.directory.glob(f"**/haproxy/{config.CONFIG_FILE}")
    text, guest = path.read_text(), network.guests[-1]
    (channel_id,) = re.findall(rf"backend {config.PROXY_PREFIX}([\w-]+)", text)
    ids = network.id, network.project_id, guest.port_id, guest.instance_id
    authority = "|".join(map(str, ("ok", channel_id, *ids)))
    for old, new in {
        f"unix@{config.HTTP_SOCKET} mode 660 accept-proxy": (
            f"{LINK_LOCAL_IPV4}:{port} namespace {network.site.name}"
        ),
        "unix@": f"unix@{effort.directory}/",
        f"server-state-file {config.STATE_FILE}": "",
        "fc_pp_authority,field(7,|)": "src_port",
        "fc_pp_authority": f"str({authority})",
        "fc_pp_unique_id": "src",
    }.items():
        text = text.replace(old, new)
    return text


def measure(effort: Effort) -> Iterator[Figure]:
    # Several guests, so that none reaches its default rate limit.
    network = comparison.tenant_network("web", guests=4)
    directory, site = effort.directory, network.site
    backends = BackendHost()
    backends.join(network)
    peers.nginx_backend(directory, backends)
    service = comparison.Standalone(effort, network)
    service.offer("http", 8000, peers.WEB_PORT)
    rules = _rules(effort, network)
    single = peers.haproxy(
        directory,
        "single",
        f"listen web\nbind {LINK_LOCAL_IPV4}:8001 namespace {site.name}\n"
        + rules,
    )
    contenders = {
        OURS: Contender(8000, service.pids("relay", "haproxy")),
        SINGLE: Contender(8001, single),
        "HAProxy per network": Contender(
            8002, peers.double_hop(directory, site, 8002, rules)
        ),
        NO_RELAY: Contender(
            8003,
            peers.haproxy(
                directory, "no-relay", _without_relay(effort, network, 8003)
            ),
        ),
    }
    guest = network.guests[-1]
    for contender in contenders.values():
        load.expect_caller(guest, contender.port, guest.instance_id)
    contenders["direct"] = comparison.direct(peers.WEB_PORT)

    def requests(contender: Contender, seconds: int) -> int:
        return load.wrk(network.guests, contender.url, seconds, CONNECTIONS)

    found = comparison.compare(contenders, requests, effort)
    yield Figure(
        "Kept-alive HTTP, CPU per request",
        "us",
        found.cpu_each(1e6),
        Target(at_most=1.15, peer=SINGLE),
    )
    yield Figure("Kept-alive HTTP", "requests/s", found.per_second)
    timed = functools.partial(
        latency.kept_open, network.guests, effort.size(4000, 20)
    )
    yield from latency.compare(
        "Kept-alive HTTP request", contenders, timed, effort.rounds
    )
