"""The hops in order, and the diagnosis that they add up to. No I/O."""

from collections.abc import Callable

from channelsvc.api.diagnosis import admission, backends, callers, guest, hosts
from channelsvc.api.diagnosis.facts import Facts
from channelsvc.api.diagnosis.finding import Finding, unchecked
from channelsvc.model.diagnosis import Diagnosis, Hop, HopName

_Checks = dict[HopName, Callable[[Facts], Finding]]

_ADMISSION: _Checks = {
    "sharing": admission.sharing,
    "approval": admission.approval,
    "binding": admission.binding,
}
_SERVICE: _Checks = {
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
_UNSERVED = unchecked("the binding is not served")


def diagnose(facts: Facts) -> Diagnosis:
    found = {name: check(facts) for name, check in _ADMISSION.items()}
    for name, check in _SERVICE.items():
        found[name] = check(facts) if facts.served else _UNSERVED
    hops = [Hop(name=name, **each._asdict()) for name, each in found.items()]
    return Diagnosis(
        binding_id=facts.binding.id,
        fault=next((hop.name for hop in hops if hop.result == "failed"), None),
        hops=hops,
    )
