"""The hops on the hosts that carry the network."""

from collections.abc import Callable

from channelsvc.api.diagnosis import guest_rpc, names
from channelsvc.api.diagnosis.facts import Facts, openstack
from channelsvc.api.diagnosis.finding import Finding, failed, passed, unchecked
from channelsvc.model.base import listed
from channelsvc.model.intent import kinds
from channelsvc.model.status import NOT_PLUGGED, HostState, is_current
from channelsvc.model.wire import causes
from channelsvc.model.wire.operation import Operation

_NO_REPORT = unchecked("no host that carries the network reports")

_START = "an admin must start it on that host"
_UPGRADE = "an admin must upgrade %s on that host"
_LIST_AGENTS = openstack("channel agent list")
_RESTART_AGENT = "systemctl restart channelsvc-agent"
_SERVE_METADATA = "an admin must set [agent] serve_metadata on that host"
OPEN_TUNNELS = (
    "an admin must set [agent] tunnel_host on that host, and run an agent "
    "and a relay that take tunnels",
    _RESTART_AGENT,
)
#: The remedy and its command, for each cause that lies in a host's process.
_PROCESS_FAULTS = {
    "relay_down": (_START, "systemctl restart channelsvc-relay"),
    "haproxy_down": (_START, "systemctl restart channelsvc-haproxy"),
    "bridge_down": (_START, "systemctl restart channelsvc-bridge"),
    "cannot_write": (
        "an admin must free that host's disk, or make it writable",
        "df /var/lib/channelsvc /tmp",
    ),
    "no_tunnel_listener": OPEN_TUNNELS,
    "relay_too_old": (_UPGRADE % "channelsvc-relay", _LIST_AGENTS),
    "bridge_too_old": (_UPGRADE % "channelsvc-bridge", _LIST_AGENTS),
    "agent_too_old": ("an admin must upgrade that host's agent", _LIST_AGENTS),
}

#: Each reason for a refusal: its words, and the flag that allows more.
_LIMITS = {
    "guest_limit": ("connections of a guest", "--connections-per-guest"),
    "network_limit": ("connections of a network", "--connections-per-network"),
    "rate_limit": ("the rate of a guest", "--rate-per-guest"),
    "bandwidth_limit": (
        "the bandwidth of a guest",
        "--bytes-per-second-per-guest",
    ),
    "descriptor_ceiling": ("the relay's file descriptors", ""),
    "flow_ceiling": ("the relay's UDP flows", ""),
    "memory_ceiling": ("the relay's memory", ""),
    "http_ceiling": ("the connections that HAProxy holds", ""),
    "port_ceiling": ("the host's ports towards a backend", ""),
}
_RAISE_IN_RELAY = (
    "an admin must raise that ceiling in the host's [relay] options"
)
#: The remedy for each ceiling that no [relay] option sets.
_OTHER_CEILINGS = {
    "http_ceiling": "an admin must raise the host's [haproxy] max_descriptors",
    "port_ceiling": "an admin must widen the host's "
    "net.ipv4.ip_local_port_range, or the backend must turn on TCP timestamps",
}


def agent(facts: Facts) -> Finding:
    if not facts.host_states:
        return unchecked("no host carries the network")
    for state, words in (
        ("missing", "no agent has ever reported from"),
        ("silent", "the agent has stopped reporting from"),
    ):
        if hosts := [x.host for x in facts.host_states if x.agent == state]:
            return failed(
                f"{words} {facts.where(hosts)}",
                "an admin must start it there, or else delete the agent of a "
                "retired host",
                _RESTART_AGENT,
            )
    hosts = [each.host for each in facts.host_states]
    if facts.binding.mode == "port" and facts.host_states[0].drain:
        return Finding(
            "warning",
            f"its port is on {facts.where(hosts)}, which is being drained; "
            "moving it will cut its connections",
            "if this lasts, an admin must run another gateway that reaches "
            "the network",
            f"{_LIST_AGENTS} --gateway",
        )
    found = f"the agent reports from {facts.where(hosts)}"
    if behind := [each.host for each in facts.host_states if each.behind]:
        found += (
            f"; a report from {facts.where(behind)} was lost, so what follows "
            "may be out of date until the next full one"
        )
    return passed(found)


def site(facts: Facts) -> Finding:
    if facts.conductor_fault:
        return _conductor_fault(facts)
    if facts.host_states:
        what = "server is" if facts.binding.link else "network has a site"
        return _on_each(facts, _site, f"the {what} on")
    if facts.binding.link:
        return failed(
            "no agent has found the server on its host",
            "start it; if it runs, an admin must check that host's agent",
            openstack("server start", facts.binding.scope_id),
        )
    if facts.binding.mode == "port":
        return _unplaced("the binding's Neutron port is being set up")
    return failed(
        "no host has a site for the network, as is normal on OVN until a VM "
        "runs there",
        "start a server on it; if one runs, an admin must check that an "
        "agent runs where the network's namespace is",
        _LIST_AGENTS,
    )


def listener(facts: Facts) -> Finding:
    found = _on_each(facts, _listener, "the binding is served on")
    guests = {
        Operation.from_cause(each.report.cause).guest
        for each in facts.host_states
        if each.report
    }
    if found.result != "passed" or facts.visitor or "connected" in guests:
        return found
    if not guests & {"absent", "unseen"}:
        return found
    remedy = (
        "start the guest's agent, with the binding's endpoint as its "
        "transport_url"
    )
    if facts.binding.link == "virtio_serial":
        remedy += (
            "; if it logs 'Permission denied', install channelguest's udev "
            "rule and put the agent's user in the group channel"
        )
    detail = f"{found.detail}, but no guest has connected"
    return Finding("warning", detail, remedy)


def limits(facts: Facts) -> Finding:
    if not facts.visitor and (found := guest_rpc.faults(facts)):
        return found
    if facts.binding.link:
        kind = facts.channel.kind
        if isinstance(kind, kinds.Rpc) and kind.rpc.guest_calls:
            return unprobed(facts) or passed(
                "no call was refused or unanswered in the last minute"
            )
        return unchecked(
            "the bridge slows a fast guest down, and is not asked"
        )
    if facts.visitor:
        return unchecked("its counts cover other projects' guests too")
    probes = facts.probes.values()
    own = {each for probe in probes for each in probe.limits_hit or ()}
    nearby = {each for probe in probes for each in probe.limits_hit_nearby}
    if not (own or nearby):
        if found := names.refusals(facts):
            return found
        if missing := unprobed(facts):
            return missing
        if any(probe.limits_hit is None for probe in probes):
            return unchecked("the data plane's recent counts are not known")
        return passed("no limit refused traffic in the last minute")
    reasons = sorted(own or nearby)
    hit = [_LIMITS.get(each, (each, "")) for each in reasons]
    remedies = dict.fromkeys(
        "slow the guests down, or have the channel's owner allow more"
        if flag
        else _OTHER_CEILINGS.get(reason, _RAISE_IN_RELAY)
        for reason, (_, flag) in zip(reasons, hit, strict=True)
    )
    flags = [word for _, flag in hit if flag for word in (flag, "MORE")]
    return Finding(
        "failed" if own else "warning",
        f"traffic of this {'binding' if own else 'channel, on some network,'}"
        " was refused in the last minute, over the limit on "
        + listed([words for words, _ in hit]),
        "; ".join(remedies),
        facts.edit_channel(*flags) if flags else "",
    )


def unprobed(facts: Facts) -> Finding | None:
    """Say why a hop that needs probes cannot pass, if it cannot."""
    if not facts.unprobed:
        return None if facts.probes else _NO_REPORT
    reasons = listed(sorted(set(facts.unprobed.values())), "; ")
    return unchecked(
        f"there is no probe from {facts.where([*facts.unprobed])}: {reasons}"
    )


def _on_each(
    facts: Facts,
    check: Callable[[Facts, HostState], Finding | None],
    success: str,
) -> Finding:
    """Return the worst of the hosts' findings; None is a host's pass."""
    found = {
        each.host: check(facts, each) if each.agent == "alive" else _NO_REPORT
        for each in facts.host_states
    }
    for result in "failed", "unchecked":
        for worst in found.values():
            if worst and worst.result == result:
                hosts = facts.where([x for x in found if found[x] == worst])
                detail = worst.detail
                if worst is _NO_REPORT:
                    detail = "the agent is not reporting"
                return worst._replace(detail=f"on {hosts}: {detail}")
    if not found:
        return _NO_REPORT
    return passed(f"{success} {facts.where([*found])}")


def _site(facts: Facts, host_state: HostState) -> Finding | None:
    if not host_state.has_site:
        if host_state.serves_metadata:
            return failed(
                NOT_PLUGGED,
                "an admin should read the agent's log, and check that the "
                "network has just one port of network:distributed",
                "journalctl -u channelsvc-agent",
            )
        detail = "Neutron has not made its metadata namespace"
        if facts.channel.is_nova_metadata:
            return failed(detail, _SERVE_METADATA, _RESTART_AGENT)
        return _failure(
            facts,
            f"{detail}; check its metadata agent, have an admin set [agent] "
            "serve_metadata, or bind in port mode",
            "needs_port_mode",
        )
    report = host_state.report
    if report is None and facts.binding.mode == "port":
        return unchecked("the gateway has yet to report on it")
    if report and report.cause == "isolated_subnet":
        # Whether that concerns one guest is for the route hop to say.
        if facts.guest:
            return None
        return _failure(facts, report.detail, "needs_port_mode")
    if report is None or report.addresses or facts.binding.link:
        # A host is listed because it has found the namespace.
        return None
    # A report holds only its worst fault, which may be one of a later hop.
    if report.state == "serving" or report.cause == "backends":
        return unchecked("the agent names no address")
    if report.cause in _PROCESS_FAULTS:
        return unchecked("the agent has not got that far")
    return _failure(facts, report.detail, report.cause)


def _listener(facts: Facts, host_state: HostState) -> Finding | None:
    report = host_state.report
    if (of_site := _site(facts, host_state)) and of_site.result == "failed":
        return unchecked("there is no site to listen in")
    if report is None or not is_current(report, facts.binding, facts.channel):
        return _failure(facts, "the latest change is not applied yet")
    if report.state == "serving" or report.cause == "isolated_subnet":
        return None
    if report.cause != "backends":
        return _failure(
            facts, report.detail or "it cannot be served", report.cause
        )
    if report.state == "partial":
        return None
    return unchecked("the agent reports only on the backends")


def _failure(facts: Facts, detail: str, cause: str = "") -> Finding:
    """Return a fault on a host, with the remedy for its ``causes.Cause``."""
    if cause in _PROCESS_FAULTS:
        remedy, command = _PROCESS_FAULTS[cause]
    elif cause == "port_in_use":
        remedy = "the channel's owner can move it to another port"
        command = facts.edit_channel("--port", "PORT")
    elif cause == "metadata_not_moved":
        remedy = (
            f"{_SERVE_METADATA}, stop Neutron's metadata agent there, and "
            "remove its namespaces; until then Neutron serves the metadata"
        )
        command = "ip netns list"
    elif cause == "metadata_in_dhcp":
        remedy = "attach the subnet to a router, and renew its guests' leases"
        command = openstack("router add subnet", "ROUTER", "SUBNET")
    elif cause == "needs_port_mode" and facts.channel.is_nova_metadata:
        remedy = (
            "guests ask for metadata only at the link-local address, so give "
            "them a route to it, or boot them with a config drive"
        )
        command = ""
    elif cause == "needs_port_mode" and facts.binding.mode != "port":
        remedy = "port mode does not need the link-local address"
        command = facts.switch("port")
    else:
        remedy = "if this lasts, an admin should read the agent's log"
        command = "journalctl -u channelsvc-agent"
    return failed(detail, remedy, command)


def _conductor_fault(facts: Facts) -> Finding:
    """Return a fault that a conductor found, with its remedy."""
    detail = facts.conductor_fault
    if facts.binding.mode != "port":
        return _failure(facts, detail, "needs_port_mode")
    if detail == causes.NO_NEUTRON:
        return failed(
            detail,
            "bind on the link-local address",
            facts.switch("link_local"),
        )
    if facts.port_lost:
        remedy = "bind again, which may change the address"
        return failed(detail, remedy, facts.rebind("--mode", "port"))
    if detail == causes.GATEWAYS_DRAINED:
        remedy = "an admin must undrain a gateway, or add one"
        return failed(detail, remedy, f"{_LIST_AGENTS} --gateway")
    if detail in (causes.NO_GATEWAY, causes.NO_GATEWAY_REACHES):
        remedy = "an admin must run an agent with [agent] gateway = true"
        return failed(detail, remedy, f"{_LIST_AGENTS} --gateway")
    return _unplaced(detail)


def _unplaced(detail: str) -> Finding:
    remedy = "if this lasts, an admin should read the conductor's log"
    return failed(detail, remedy, "journalctl -u channelsvc-conductor")
