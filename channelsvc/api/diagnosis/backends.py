"""The hops beyond the host. Only a channel's owner learns which backend."""

from collections.abc import Iterable

from channelsvc.api.diagnosis import hosts
from channelsvc.api.diagnosis.facts import Facts, openstack
from channelsvc.api.diagnosis.finding import Finding, passed, unchecked
from channelsvc.model.base import listed
from channelsvc.model.intent import kinds
from channelsvc.model.operating_status import NO_ANSWER
from channelsvc.model.wire.probe import Attempt, Probe


def name(facts: Facts) -> Finding:
    faults = {
        f"{backend}: {cause}" if facts.sees_backends else cause: host
        for host, probe in facts.probes.items()
        for backend, cause in probe.unresolved.items()
    }
    if not faults:
        if any(probe.resolving for probe in facts.probes.values()):
            return unchecked("a name is still being looked up")
        return hosts.unprobed(facts) or passed(
            "every backend has an address that may be used"
        )
    troubled = [host for host, x in facts.probes.items() if x.unresolved]
    fatal = any(not facts.probes[host].attempts for host in troubled)
    remedy = "the channel's owner must correct the backends, or their DNS"
    command = facts.edit_channel("--backend", "HOST:PORT")
    if facts.sees_backends and any("may use" in each for each in faults):
        remedy = "correct the backends, or have an admin delegate their range"
        command = openstack(
            "channel quota set",
            facts.channel.project_id,
            "--add-backend-cidr",
            "CIDR",
        )
    return Finding(
        "failed" if fatal else "warning",
        f"on {facts.where(troubled)}, {'no' if fatal else 'not every'} "
        f"backend has an address: {listed(sorted(faults), '; ')}",
        remedy,
        command,
    )


def all_drained(facts: Facts) -> Finding:
    return Finding(
        "failed",
        "every backend is drained, so new connections are refused",
        "the channel's owner must undrain a backend, or add one",
        facts.edit_channel("--undrain-backend", "HOST:PORT"),
    )


def connection(facts: Facts) -> Finding:
    remedy = (
        "the channel's owner must start the backend, open the way to it from "
        "that host, or correct its address"
    )
    if found := _faults(facts, "connection", "be reached"):
        command = facts.edit_channel("--backend", "HOST:PORT")
        return found._replace(remedy=remedy, command=command)
    if missing := _untried(facts):
        return missing
    if facts.channel.protocol == "udp":
        if NO_ANSWER.detail in facts.operating.detail:
            detail = "its guests' datagrams have lately had no answer"
            return Finding("warning", detail, remedy)
        return unchecked(
            "UDP has no connection to try, and real traffic has not shown a "
            "backend to be down"
        )
    over = " over TCP" if facts.channel.protocol == "tcp_udp" else ""
    detail = f"every backend answers{over} from {facts.where([*facts.probes])}"
    drained = [each.name for each in facts.channel.backends if each.drain]
    if drained and facts.sees_backends:
        detail += f"; drained, and so not tried: {listed(drained)}"
    return passed(detail)


def tls(facts: Facts) -> Finding:
    kind = facts.channel.kind
    if not (isinstance(kind, kinds.Http) and kind.http and kind.http.tls):
        return Finding("not_applicable", "the channel does not use TLS")
    if found := _faults(facts, "tls", "complete a TLS handshake"):
        causes = " ".join(each.detail for each in _attempts(facts))
        options: list[str]
        if not facts.sees_backends:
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
            command=facts.edit_channel(*options)
            if options
            else openstack(
                "channel diagnose", facts.channel.id, facts.binding.scope_id
            ),
        )
    if any(each.failed for each in _attempts(facts)):
        return unchecked("not every backend could be reached")
    return _untried(facts) or passed("every backend's certificate is trusted")


def _attempts(facts: Facts) -> list[Attempt]:
    return [each for probe in facts.probes.values() for each in probe.attempts]


def _untried(facts: Facts) -> Finding | None:
    for probe in facts.probes.values():
        if not probe.attempts:
            return unchecked("there is no address to try")
        if probe.untried:
            return unchecked(
                "the backends have more addresses and ports than a probe "
                "tries; no fault showed in those that it did"
            )
    return hosts.unprobed(facts)


def _faults(facts: Facts, step: str, action: str) -> Finding | None:
    failures = {
        host: some
        for host, probe in facts.probes.items()
        if (some := [x for x in probe.attempts if x.failed == step])
    }
    if not failures:
        return None
    fatal = any(_cut_off(facts.probes[x], failures[x], step) for x in failures)
    detail = (
        f"from {facts.where([*failures])}, "
        f"{'no' if fatal else 'not every'} backend can {action}"
    )
    if facts.sees_backends:
        causes = {
            f"{each.host} port {each.port}: {each.detail}"
            for some in failures.values()
            for each in some
        }
        detail += f": {listed(sorted(causes), '; ')}"
    return Finding("failed" if fatal else "warning", detail)


def _cut_off(probe: Probe, failures: Iterable[Attempt], step: str) -> bool:
    """Tell whether one of the channel's ports has no backend past a step."""
    passing = (None, "tls") if step == "connection" else (None,)
    served = {
        port
        for each in probe.attempts
        if each.failed in passing
        for port in each.dialled
    }
    return not probe.untried and any(
        port not in served for each in failures for port in each.dialled
    )
