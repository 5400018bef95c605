"""The hops in order, and the diagnosis that they add up to. No I/O."""

import collections
from collections.abc import Callable

from channelsvc.api.diagnosis import (
    admission,
    backends,
    callers,
    guest,
    hosts,
    inbound,
)
from channelsvc.api.diagnosis.facts import Facts
from channelsvc.api.diagnosis.finding import Finding, unchecked
from channelsvc.model.diagnosis import Diagnosis, Hop, HopName, Summary

_CHECKS: dict[HopName, Callable[[Facts], Finding]] = {
    "sharing": admission.sharing,
    "approval": admission.approval,
    "binding": admission.binding,
    "agent": hosts.agent,
    "site": hosts.site,
    "listener": hosts.listener,
    "route": guest.route,
    "security_group": guest.security_group,
    "identity": callers.identity,
    "limits": hosts.limits,
    "backend_name": backends.name,
    "backend_connection": backends.connection,
    "backend_tls": backends.tls,
}
_OF_INBOUND: dict[HopName, Callable[[Facts], Finding]] = {
    "listener": inbound.listener,
    "security_group": inbound.security_group,
    "identity": inbound.identity,
}
_OF_PORT_BACKENDS: dict[HopName, Callable[[Facts], Finding]] = {
    "backend_name": inbound.backend_name,
    "backend_connection": inbound.backend_connection,
}
_ADMISSION = "sharing", "approval", "binding"
_NEED_NETWORK = "route", "security_group", "identity"
_NEED_BACKENDS = "backend_name", "backend_connection"


def diagnose(
    facts: Facts, offered: Callable[[Finding], bool] = lambda _: True
) -> Diagnosis:
    """:param offered: tells whether a finding's command is to be shown."""
    findings = {name: _check(name, facts) for name in _CHECKS}
    hops = [
        Hop(
            name=name,
            result=found.result,
            detail=found.detail,
            remedy=found.remedy,
            command=found.command if offered(found) else "",
        )
        for name, found in findings.items()
    ]
    counts = collections.Counter(hop.result for hop in hops)
    return Diagnosis(
        binding_id=facts.binding.id,
        fault=next((hop.name for hop in hops if hop.result == "failed"), None),
        summary=Summary(
            failed=counts["failed"],
            warnings=counts["warning"],
            unchecked=counts["unchecked"],
            passed=counts["passed"],
        ),
        hops=hops,
        operating_status=facts.operating.status,
        operating_status_detail=facts.operating.detail,
    )


def _check(name: HopName, facts: Facts) -> Finding:
    is_inbound = facts.channel.direction == "inbound"
    if name not in _ADMISSION and not facts.served:
        return unchecked("the binding is not served")
    if name in _NEED_NETWORK and not facts.binding.network_id:
        return Finding("not_applicable", "the binding uses no network")
    if name in _NEED_BACKENDS and not facts.channel.backends:
        kind = "inbound" if is_inbound else "rpc"
        return Finding("not_applicable", f"an {kind} channel has no backends")
    if name == "backend_connection" and not facts.channel.undrained_backends:
        return backends.all_drained(facts)
    if is_inbound and name in _OF_INBOUND:
        return _OF_INBOUND[name](facts)
    if facts.port_backends and name in _OF_PORT_BACKENDS:
        return _OF_PORT_BACKENDS[name](facts)
    return _CHECKS[name](facts)
