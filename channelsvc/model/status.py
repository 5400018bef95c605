"""A binding's status: derived on every read, so it never locks anything."""

import collections
from collections.abc import Iterable, Mapping, Sequence
import dataclasses
from typing import Annotated, Literal

from pydantic import Field

from channelsvc.model import operating_status
from channelsvc.model.base import Model, Since, listed
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel
from channelsvc.model.observed.traits import Traits
from channelsvc.model.operating_status import Operating, OperatingStatus
from channelsvc.model.wire.report import BackendHealth, BindingReport, Usage

Status = Literal[
    "BUILD",
    "ACTIVE",
    "IDLE",
    "DEGRADED",
    "ERROR",
    "PENDING_APPROVAL",
    "REJECTED",
    "DISABLED",
]

UNCHECKED = "not checked yet"

_NO_SITE = (
    "Neutron has not made its metadata namespace; if this lasts, its "
    "metadata agent is off, so bind in port mode, or have an admin set "
    "[agent] serve_metadata"
)
NOT_PLUGGED = "the agent has not plugged the network's metadata port"


@dataclasses.dataclass(frozen=True)
class HostState:
    """A host that carries a binding's network, and what it last said."""

    host: str
    agent: Literal["alive", "silent", "missing"]
    report: BindingReport | None = None
    #: False when Neutron has a guest there, but the agent finds no site.
    has_site: bool = True
    #: It has a report, which this release cannot read.
    unreadable: bool = False
    #: It is a gateway that is being drained.
    drain: bool = False
    #: Its agent has ``serve_metadata``. Known only where it has no site.
    serves_metadata: bool = False
    #: One of its reports was lost, and no full report has followed yet.
    behind: bool = False


class HostStatus(Model):
    host: str
    status: Status
    detail: str = ""
    operating_status: Annotated[OperatingStatus, Since("1.1")] = Field(
        default="UNKNOWN", description="Whether traffic gets through there."
    )


class BindingStatus(Model):
    status: Status
    detail: str = ""
    operating: Operating = operating_status.NOT_SERVED
    #: The addresses to dial, as far as they are known.
    addresses: list[str] = []
    #: No guest can reach the IPv4 link-local address.
    ipv6_only: bool = False
    #: It is IDLE while an agent that could say otherwise has not reported.
    awaits_agent: bool = False
    #: Summed over the hosts.
    usage: Usage = Usage()
    #: Only for those who may see the channel's backends.
    backends: list[BackendHealth] = []
    #: Empty unless host names may be shown.
    hosts: list[HostStatus] = []


def derive(
    binding: Binding,
    channel: Channel,
    host_states: Sequence[HostState],
    conductor_fault: str = "",
    show_hosts: bool = False,
) -> BindingStatus:
    """Return a binding's status.

    :param conductor_fault: why no host could serve it, whatever the hosts say.
    """
    if unserved := _unserved(binding, channel):
        return BindingStatus(status=unserved[0], detail=unserved[1])
    ordered = sorted(host_states, key=lambda each: each.host)
    operating = {
        each.host: _operating_on_host(binding, channel, each)
        for each in ordered
    }
    hosts = [
        _on_host(binding, channel, host_state, operating[host_state.host])
        for host_state in ordered
    ]
    reports = [
        host_state.report
        for host_state in host_states
        if host_state.report and host_state.agent == "alive"
    ]
    status: Status
    if conductor_fault:
        status, detail = "ERROR", conductor_fault
    elif hosts:
        details = {each.host: each.detail for each in hosts}
        status, detail = _overall(hosts), _explain(details, show_hosts)
    elif binding.mode == "port":
        status, detail = "BUILD", "its Neutron port is being set up"
    else:
        status, detail = "IDLE", "no host carries the network yet"
    return BindingStatus(
        status=status,
        detail=detail,
        operating=operating_status.NOT_SERVED
        if conductor_fault or not hosts
        else _overall_operating(operating, show_hosts),
        addresses=sorted(
            {address for report in reports for address in report.addresses},
            key=lambda address: (":" in address, address),
        ),
        usage=_total([report.usage for report in reports]),
        backends=_worst(each for one in reports for each in one.backends),
        hosts=hosts if show_hosts else [],
    )


def qualify(
    derived: BindingStatus, binding: Binding, traits: Traits
) -> BindingStatus:
    """Add to a served binding's status which guests cannot reach it."""
    if derived.status not in ("ACTIVE", "DEGRADED"):
        return derived
    status = derived.status
    if binding.mode == "port" and traits.segmented and derived.addresses:
        limit = (
            f"only guests on the segment of {derived.addresses[0]} are served"
        )
    elif binding.mode == "link_local" and traits.static_subnet:
        status = "DEGRADED"
        limit = (
            f"subnet {traits.static_subnet} has no DHCP, so its guests get no "
            "route to the link-local address; enable it, or bind in port mode"
        )
    else:
        return derived
    detail = "; ".join(filter(None, [derived.detail, limit]))
    return derived.model_copy(update={"status": status, "detail": detail})


def on_stale_copy(derived: BindingStatus, reason: str) -> BindingStatus:
    """Add to a status that its network's changes do not reach the hosts."""
    if derived.status not in ("ACTIVE", "DEGRADED", "BUILD", "IDLE"):
        return derived
    status = "DEGRADED" if derived.status == "ACTIVE" else derived.status
    detail = "; ".join(filter(None, [derived.detail, reason]))
    return derived.model_copy(update={"status": status, "detail": detail})


def listed_backends(
    derived: BindingStatus, channel: Channel
) -> list[BackendHealth]:
    """Return the health of the undrained backends that a channel has now.

    A host samples health only once in an interval, so its report of a change
    still lists the backends from before. It uses a new one until that fails.
    """
    known = {(each.host, each.port): each for each in derived.backends}
    served = derived.status in ("ACTIVE", "DEGRADED")
    return [
        known.get((host, port))
        or BackendHealth(host=host, port=port, healthy=True, detail=UNCHECKED)
        for host, port in dict.fromkeys(
            (each.name, each.port) for each in channel.undrained_backends
        )
        if served or (host, port) in known
    ]


def is_current(
    report: BindingReport, binding: Binding, channel: Channel
) -> bool:
    """Tell whether a host has applied the latest change."""
    applied = report.revision, report.channel_revision
    return applied == (binding.revision, channel.revision)


def _rejection(binding: Binding) -> str:
    reason = binding.rejection_reason
    return f"the channel's owner rejected it{reason and ': '}{reason}"


def _unserved(binding: Binding, channel: Channel) -> tuple[Status, str] | None:
    if unreadable := binding.unreadable or channel.unreadable:
        return "ERROR", unreadable
    if binding.decision == "rejected":
        return "REJECTED", _rejection(binding)
    if binding.decision == "pending":
        return "PENDING_APPROVAL", "the channel's owner has yet to approve it"
    if binding.withdrawn:
        return "DISABLED", "the channel is no longer shared with this project"
    if not channel.enabled:
        return "DISABLED", "the channel is disabled"
    return ("ERROR", binding.conflict) if binding.conflict else None


def _on_host(
    binding: Binding,
    channel: Channel,
    host_state: HostState,
    operating: Operating,
) -> HostStatus:
    report = host_state.report
    status: Status
    if host_state.agent == "missing":
        status, detail = "ERROR", "no channel agent is running"
    elif host_state.agent == "silent":
        status, detail = "ERROR", "the channel agent is not reporting"
    elif host_state.unreadable:
        status, detail = "ERROR", "this release cannot read the agent's report"
    elif not host_state.has_site:
        status = "BUILD"
        detail = NOT_PLUGGED if host_state.serves_metadata else _NO_SITE
    elif report is None or not is_current(report, binding, channel):
        status, detail = "BUILD", "the latest change is not applied yet"
    elif report.state == "serving":
        status, detail = "ACTIVE", report.detail
    elif report.state == "waiting":
        status, detail = "BUILD", report.detail or "the site is not ready yet"
    else:
        status = "DEGRADED" if report.state == "partial" else "ERROR"
        detail = report.detail or "it cannot be served"
    return HostStatus(
        host=host_state.host,
        status=status,
        detail=detail,
        operating_status=operating.status,
    )


def _operating_on_host(
    binding: Binding, channel: Channel, host_state: HostState
) -> Operating:
    report = host_state.report
    if host_state.agent != "alive":
        return operating_status.NOT_REPORTED
    if report is None or not is_current(report, binding, channel):
        return Operating("UNKNOWN", "the latest change is not applied yet")
    return operating_status.of_report(report, channel)


def _overall_operating(
    hosts: Mapping[str, Operating], show_hosts: bool
) -> Operating:
    """Combine the hosts that know, since many may have had no traffic."""
    known = {each.status for each in hosts.values()} - {"UNKNOWN"}
    status: OperatingStatus = "DEGRADED"
    if len(known) < 2:
        status = known.pop() if known else "UNKNOWN"
    if status == "OFFLINE" and any(
        each.status == "UNKNOWN" for each in hosts.values()
    ):
        # Backends are shared, but a host's own fault says nothing of others.
        no_answer = operating_status.NO_ANSWER.detail
        if not any(x.detail.startswith(no_answer) for x in hosts.values()):
            status = "DEGRADED"
    details = {
        host: each.detail
        if status == "UNKNOWN"
        or each.status != "UNKNOWN"
        or each == operating_status.NOT_REPORTED
        else ""
        for host, each in hosts.items()
    }
    return Operating(status, _explain(details, show_hosts))


def _overall(hosts: Sequence[HostStatus]) -> Status:
    found = {host.status for host in hosts}
    if len(found) == 1:
        return found.pop()
    # Until every working host has caught up, the outcome is still open.
    return "BUILD" if "BUILD" in found else "DEGRADED"


def _explain(hosts: Mapping[str, str], show_hosts: bool) -> str:
    """Sum up each host's detail."""
    causes = collections.defaultdict(list)
    for host, detail in hosts.items():
        if detail:
            causes[detail].append(host)
    parts = []
    for cause, names in causes.items():
        if show_hosts:
            parts.append(f"on {listed(names)}: {cause}")
        elif len(names) < len(hosts):
            parts.append(f"on {len(names)} of {len(hosts)} hosts: {cause}")
        else:
            parts.append(cause)
    return "; ".join(parts)


def _total(usages: Sequence[Usage]) -> Usage:
    names = Usage.model_fields
    return Usage(**{n: sum(getattr(x, n) for x in usages) for n in names})


def _worst(backends: Iterable[BackendHealth]) -> list[BackendHealth]:
    """A backend is healthy only if every host finds it so."""
    found: dict[tuple[str, int | None], BackendHealth] = {}
    for backend in backends:
        key = backend.host, backend.port
        if key not in found or not backend.healthy:
            found[key] = backend
    return list(found.values())
