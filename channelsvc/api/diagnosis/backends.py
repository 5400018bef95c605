"""The hops beyond the host. Only a channel's owner learns which backend."""

from collections.abc import Iterable

from channelsvc.api.diagnosis import hosts
from channelsvc.api.diagnosis.facts import Case, Finding, listed, openstack
from channelsvc.model.intent import kinds
from channelsvc.model.wire.probe import Attempt, Probe

_NONE = Finding("not_applicable", "an rpc channel has no backends")


def name(case: Case) -> Finding:
    if not case.channel.backends:
        return _NONE
    faults = {
        f"{backend}: {cause}" if case.sees_backends else cause: host
        for host, probe in case.probes.items()
        for backend, cause in probe.unresolved.items()
    }
    if not faults:
        if any(probe.resolving for probe in case.probes.values()):
            return Finding("unchecked", "a name is still being looked up")
        return hosts.unprobed(case) or Finding(
            "passed", "every backend has an address that may be used"
        )
    troubled = [host for host, x in case.probes.items() if x.unresolved]
    fatal = any(not case.probes[host].attempts for host in troubled)
    remedy = "the channel's owner must correct the backends, or their DNS"
    command = case.edit_channel("--backend", "HOST:PORT")
    if case.sees_backends and any("may use" in each for each in faults):
        remedy = "correct the backends, or have an admin delegate their range"
        command = openstack(
            "channel quota set",
            case.channel.project_id,
            "--add-backend-cidr",
            "CIDR",
        )
    return Finding(
        "failed" if fatal else "warning",
        f"on {case.where(troubled)}, {'no' if fatal else 'not every'} backend "
        f"has an address: {listed(sorted(faults), '; ')}",
        remedy,
        command,
    )


def connection(case: Case) -> Finding:
    if not case.channel.backends:
        return _NONE
    remedy = (
        "the channel's owner must start the backend, open the way to it from "
        "that host, or correct its address"
    )
    if found := _faults(case, "connection", "be reached"):
        command = case.edit_channel("--backend", "HOST:PORT")
        return found._replace(remedy=remedy, command=command)
    if missing := _untried(case):
        return missing
    if case.channel.protocol == "udp":
        return Finding(
            "unchecked",
            "UDP has no connection to try, and real traffic has not shown a "
            "backend to be down",
        )
    over = " over TCP" if case.channel.protocol == "tcp_udp" else ""
    return Finding(
        "passed",
        f"every backend answers{over} from {case.where([*case.probes])}",
    )


def tls(case: Case) -> Finding:
    kind = case.channel.kind
    if not (isinstance(kind, kinds.Http) and kind.http and kind.http.tls):
        return Finding("not_applicable", "the channel does not use TLS")
    if found := _faults(case, "tls", "complete a TLS handshake"):
        causes = " ".join(each.detail for each in _attempts(case))
        options: list[str]
        if not case.sees_backends:
            remedy, options = "look at the details", []
        elif "not for the name" in causes:
            remedy = "name what the certificate names"
            options = ["--tls-server-name", "NAME"]
        elif "expired" in causes:
            remedy, options = "renew the certificate", []
        elif "not trusted" in causes:
            remedy = "trust the backend's authority"
            options = ["--tls-ca-certificate", "FILE"]
        elif "alert" in causes:
            remedy = "give a client certificate that the backend accepts"
            options = ["--tls-client-certificate", "FILE"]
            options += ["--tls-client-key", "KEY_FILE"]
        else:
            remedy = "give a port on which the backend speaks TLS"
            options = ["--backend", "https://HOST:PORT"]
        return found._replace(
            remedy=f"the channel's owner must {remedy}",
            command=case.edit_channel(*options)
            if options
            else openstack(
                "channel diagnose", case.channel.id, case.binding.scope_id
            ),
        )
    if any(each.failed for each in _attempts(case)):
        return Finding("unchecked", "not every backend could be reached")
    return _untried(case) or Finding(
        "passed", "every backend's certificate is trusted"
    )


def _attempts(case: Case) -> list[Attempt]:
    return [each for probe in case.probes.values() for each in probe.attempts]


def _untried(case: Case) -> Finding | None:
    for probe in case.probes.values():
        if not probe.attempts:
            return Finding("unchecked", "there is no address to try")
        if probe.untried:
            return Finding(
                "unchecked",
                "the backends have more addresses and ports than a probe "
                "tries; no fault showed in those that it did",
            )
    return hosts.unprobed(case)


def _faults(case: Case, step: str, action: str) -> Finding | None:
    failures = {
        host: failed
        for host, probe in case.probes.items()
        if (failed := [x for x in probe.attempts if x.failed == step])
    }
    if not failures:
        return None
    fatal = any(_cut_off(case.probes[x], failures[x], step) for x in failures)
    detail = (
        f"from {case.where([*failures])}, "
        f"{'no' if fatal else 'not every'} backend can {action}"
    )
    if case.sees_backends:
        causes = {
            f"{each.host} port {each.port}: {each.detail}"
            for failed in failures.values()
            for each in failed
        }
        detail += f": {listed(sorted(causes), '; ')}"
    return Finding("failed" if fatal else "warning", detail)


def _cut_off(probe: Probe, failed: Iterable[Attempt], step: str) -> bool:
    """Tell whether one of the channel's ports has no backend past a step."""
    passing = (None, "tls") if step == "connection" else (None,)
    served = {
        port
        for each in probe.attempts
        if each.failed in passing
        for port in each.dialled
    }
    return not probe.untried and any(
        port not in served for each in failed for port in each.dialled
    )
