"""The hops on the hosts that carry the network."""

from collections.abc import Callable
import re

from channelsvc.api.diagnosis.case import Case, Finding, listed, openstack
from channelsvc.model.report import BindingReport
from channelsvc.model.status import Carrier

#: A report holds only its gravest fault, which may be one of a later hop.
ABOUT_BACKENDS = re.compile("backend can(not)? be used|looking up a backend")

_NO_REPORT = Finding("unchecked", "no host that carries the network reports")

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
}


def agent(case: Case) -> Finding:
    if not case.carriers:
        return Finding("unchecked", "no host carries the network")
    for state, words in (
        ("missing", "no agent has ever reported from"),
        ("silent", "the agent has stopped reporting from"),
    ):
        if hosts := [x.host for x in case.carriers if x.agent == state]:
            return Finding(
                "failed",
                f"{words} {case.where(hosts)}",
                "an admin must start it there, or else delete the agent of a "
                "retired host",
                "systemctl restart channelsvc-agent",
            )
    hosts = [each.host for each in case.carriers]
    return Finding("passed", f"the agent reports from {case.where(hosts)}")


def site(case: Case) -> Finding:
    if case.obstacle:
        return _failure(case, case.obstacle)
    if case.carriers:
        what = "server is" if case.binding.link else "network has a site"
        return _on_each(case, _site, f"the {what} on")
    if case.binding.link:
        return Finding(
            "failed",
            "no agent has found the server on its host",
            "start it; if it runs, an admin must check that host's agent",
            openstack("server start", case.binding.scope_id),
        )
    if case.binding.mode == "port":
        return _failure(case, "the binding's Neutron port is being set up")
    return Finding(
        "failed",
        "no host has a site for the network, as is normal on OVN until a VM "
        "runs there",
        "start a server on it; if one runs, an admin must check that an "
        "agent runs where the network's namespace is",
        openstack("channel agent list"),
    )


def listener(case: Case) -> Finding:
    return _on_each(case, _listener, "the binding is served on")


def limits(case: Case) -> Finding:
    probes = case.probes.values()
    own = {each for probe in probes for each in probe.limits_hit or ()}
    nearby = {each for probe in probes for each in probe.limits_hit_nearby}
    if not (own or nearby):
        if missing := unprobed(case):
            return missing
        if any(probe.limits_hit is None for probe in probes):
            return Finding(
                "unchecked", "the data plane's recent counts are not known"
            )
        return Finding("passed", "no limit was hit in the last minute")
    hit = [_LIMITS.get(each, (each, "")) for each in sorted(own or nearby)]
    flags = [word for _, flag in hit if flag for word in (flag, "MORE")]
    return Finding(
        "failed" if own else "warning",
        f"traffic of this {'binding' if own else 'channel, on some network,'}"
        " was refused in the last minute, over the limit on "
        + listed([words for words, _ in hit]),
        "slow the guests down, or have the channel's owner allow more"
        if flags
        else "an admin must raise that ceiling in the host's [relay] options",
        case.edit_channel(*flags) if flags else "",
    )


def unprobed(case: Case) -> Finding | None:
    """Say why a hop that needs probes cannot pass, if it cannot."""
    if not case.unprobed:
        return None if case.probes else _NO_REPORT
    causes = listed(sorted(set(case.unprobed.values())), "; ")
    return Finding(
        "unchecked",
        f"there is no probe from {case.where([*case.unprobed])}: {causes}",
    )


def _on_each(
    case: Case,
    judge: Callable[[Case, Carrier], Finding | None],
    success: str,
) -> Finding:
    """Return the worst of the hosts' findings; None is a host's pass."""
    found = {
        each.host: judge(case, each) if each.agent == "alive" else _NO_REPORT
        for each in case.carriers
    }
    for result in "failed", "unchecked":
        for worst in found.values():
            if worst and worst.result == result:
                hosts = case.where([x for x in found if found[x] == worst])
                detail = worst.detail
                if worst is _NO_REPORT:
                    detail = "the agent is not reporting"
                return worst._replace(detail=f"on {hosts}: {detail}")
    if not found:
        return _NO_REPORT
    return Finding("passed", f"{success} {case.where([*found])}")


def _site(case: Case, carrier: Carrier) -> Finding | None:
    if not carrier.has_site:
        return _failure(
            case,
            "Neutron has not made its metadata namespace; check its metadata "
            "agent, or bind in port mode",
        )
    report = carrier.report
    if report is None and case.binding.mode == "port":
        return Finding("unchecked", "the gateway has yet to report on it")
    if report is None or report.addresses or case.binding.link:
        # A host counts as a carrier because it has found the namespace.
        return None
    if report.state == "serving" or ABOUT_BACKENDS.search(report.detail):
        return Finding("unchecked", "the agent names no address")
    if "relay" in report.detail or "newer agent" in report.detail:
        return Finding("unchecked", "the agent has not got that far")
    return _failure(case, report.detail)


def _listener(case: Case, carrier: Carrier) -> Finding | None:
    report = carrier.report
    if (of_site := _site(case, carrier)) and of_site.result == "failed":
        return Finding("unchecked", "there is no site to listen in")
    if report is None or not _current(case, report):
        return _failure(case, "the latest change is not applied yet")
    if report.state == "serving":
        return None
    if not ABOUT_BACKENDS.search(report.detail):
        return _failure(case, report.detail or "it cannot be served")
    if report.state == "partial":
        return None
    return Finding("unchecked", "the agent reports only on the backends")


def _current(case: Case, report: BindingReport) -> bool:
    wanted = case.binding.revision, case.channel.revision
    return (report.revision, report.channel_revision) == wanted


def _failure(case: Case, detail: str) -> Finding:
    """Give a fault, in a host's or a conductor's words, its remedy."""
    remedy, command = "", ""
    if down := re.search("(relay|HAProxy|bridge) is (not )?running", detail):
        remedy = "an admin must start it on that host"
        command = f"systemctl restart channelsvc-{down[1].lower()}"
    elif "already in use" in detail:
        remedy = "the channel's owner can move it to another port"
        command = case.edit_channel("--port", "PORT")
    elif "in port mode" in detail and case.binding.mode != "port":
        remedy = "port mode does not need the link-local address"
        command = case.rebind("--mode", "port")
    elif "port mode needs Neutron" in detail:
        remedy, command = "bind on the link-local address", case.rebind()
    elif "gateway" in detail:
        remedy = "an admin must run an agent with [agent] gateway = true"
        command = openstack("channel agent list", "--gateway")
    else:
        remedy = "if this lasts, an admin should read the agent's log"
        command = "journalctl -u channelsvc-agent"
    return Finding("failed", detail, remedy, command)
