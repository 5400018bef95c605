"""The hops that differ when connections lead into guests."""

from channelsvc.api.diagnosis import backends, guest, hosts
from channelsvc.api.diagnosis.facts import Facts, PortBackend, openstack
from channelsvc.api.diagnosis.finding import Finding, failed, passed, unchecked
from channelsvc.model.base import listed
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4


def listener(facts: Facts) -> Finding:
    closed = [
        each.host
        for each in facts.host_states
        if each.agent == "alive" and each.host not in facts.tunnel_hosts
    ]
    if closed:
        return failed(
            f"there is no tunnel listener on {facts.where(closed)}",
            *hosts.OPEN_TUNNELS,
        )
    return hosts.listener(facts)


def security_group(facts: Facts) -> Finding:
    """Name the rule even when the guest's groups cannot be checked."""
    found = guest.security_group(facts)
    sources = facts.addresses
    if facts.binding.mode == "link_local":
        sources = [LINK_LOCAL_IPV4]
    if found.result != "unchecked" or found.remedy or not sources:
        return found
    return found._replace(
        remedy="the guests' security groups must allow ingress from "
        f"{sources[0]} to TCP port {listed([*map(str, facts.channel.ports)])}",
        command=guest.add_rules(
            [("ingress", "tcp", port, port) for port in facts.channel.ports],
            sources[0],
            "GROUP",
        ),
    )


def identity(facts: Facts) -> Finding:
    """Check that the guest is a target, and say who may dial it."""
    who = "each guest's own project"
    if facts.channel.callers == "owner":
        who = f"project {facts.channel.project_id}"
    admitted = facts.binding.port_ids
    named = [
        port.id
        for port in (facts.network.ports if facts.network else ())
        if facts.names_guest
        and (
            port.id == facts.port_id
            if facts.port_id
            else port.instance_id == facts.server_id
        )
    ]
    if facts.names_guest and facts.network and not named:
        return failed(
            "the guest is not a target: the service knows no port of it that "
            "is in use on this network",
            "start it; a server is known by its id once Nova confirms it",
        )
    if named and admitted and set(admitted).isdisjoint(named):
        return failed(
            f"port {named[0]} is not among those that the binding opens",
            "add it",
            openstack(
                "channel binding set", facts.binding.id, "--add-port", named[0]
            ),
        )
    return passed(f"members of {who} may dial")


def backend_name(facts: Facts) -> Finding:
    """Check that port backends exist, and then what any backend needs."""
    if not facts.port_backends_allowed:
        return _of_backends(
            facts,
            facts.port_backends,
            failed(
                f"project {facts.channel.project_id} may no longer use its "
                "ports as backends",
                "an admin can allow that",
                openstack(
                    "channel quota set",
                    facts.channel.project_id,
                    "--port-backends",
                ),
            ),
        )
    if gone := [each for each in facts.port_backends if not each.exists]:
        return _of_backends(
            facts,
            gone,
            failed(
                "no guest of the channel's project is using it",
                "attach it to a server, or give another",
                facts.edit_channel("--backend-server", "SERVER"),
            ),
        )
    return backends.name(facts)


def backend_connection(facts: Facts) -> Finding:
    """Look for what keeps tunnels from port backends, and then at probes."""
    faults = [
        (each, fault)
        for each in facts.port_backends
        if each.exists and (fault := _obstacle(facts, each))
    ]
    if faults:
        first = faults[0][1]
        alike = [each for each, fault in faults if fault == first]
        return _of_backends(facts, alike, first, len(faults))
    if not any(each.exists for each in facts.port_backends) and all(
        each.port_id for each in facts.channel.undrained_backends
    ):
        return unchecked("there is no port to try")
    return backends.connection(facts)


def _obstacle(facts: Facts, backend: PortBackend) -> Finding | None:
    if not backend.takes_tunnels:
        return failed(
            "no host that carries its network has a tunnel listener",
            *hosts.OPEN_TUNNELS,
        )
    if (port := backend.guest) is None:
        return None
    if fault := guest.down(port):
        return fault
    if port.port_security and port.rules is not None:
        found = guest.by_groups(
            port, backend.source, ("tcp",), backend.ports, inbound=True
        )
        if found.result == "failed":
            return found
    return None


def _of_backends(
    facts: Facts, some: list[PortBackend], fault: Finding, broken: int = 0
) -> Finding:
    """Return a fault of some backends. Only the owner learns what it is.

    :param broken: how many have any fault, if more than these.
    """
    fatal = max(broken, len(some)) == len(facts.channel.undrained_backends)
    result = fault.result if fatal else "warning"
    if not facts.sees_backends:
        return Finding(
            result,
            f"{'no' if fatal else 'not every'} backend can be reached",
            "the channel's owner can see why, by diagnosing this binding",
        )
    ports = listed(sorted({each.port_id for each in some}))
    return fault._replace(
        result=result,
        detail=f"backend port {ports}: {fault.detail}",
        port_project_id=facts.channel.project_id,
    )
