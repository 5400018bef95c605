"""The hops in order, and the diagnosis that they add up to. No I/O."""

import collections
from collections.abc import Callable

from channelsvc.api.diagnosis import admission, backends, callers, guest, hosts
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
    if name not in _ADMISSION and not facts.served:
        return unchecked("the binding is not served")
    if name in _NEED_NETWORK and not facts.binding.network_id:
        return Finding("not_applicable", "the binding uses no network")
    if name in _NEED_BACKENDS and not facts.channel.backends:
        return Finding("not_applicable", "an rpc channel has no backends")
    return _CHECKS[name](facts)
