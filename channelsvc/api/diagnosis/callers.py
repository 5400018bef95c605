"""The identity hop: what is asserted of a guest, against what is needed."""

import ipaddress

from channelsvc.api.diagnosis.facts import Facts, openstack
from channelsvc.api.diagnosis.finding import Finding, failed, passed, unchecked
from channelsvc.model.observed import identity as rules
from channelsvc.model.observed.identity import Caller
from channelsvc.model.observed.network import Network, Port
from channelsvc.model.operating_status import REFUSING
from channelsvc.model.wire.operation import Operation


def identity(facts: Facts) -> Finding:
    found = _by_inventory(facts)
    if facts.polls_fail and found.result in ("passed", "unchecked"):
        return Finding(
            "warning",
            "no conductor can poll Neutron, so guests are identified from an "
            "older copy of the network",
            "an admin can find the cause in the conductors' logs",
        )
    hosts = [
        each.host
        for each in facts.host_states
        if each.agent == "alive"
        and each.report
        and Operation.from_cause(each.report.cause).refusing
    ]
    if not hosts or facts.names_guest or found.result in ("failed", "warning"):
        return found
    suspects = "a guest that sends from an address that is not its own"
    if facts.channel.identity == "strict":
        suspects = f"a port with port security off, and for {suspects}"
    return Finding(
        "warning",
        f"on {facts.where(hosts)}, {REFUSING}",
        f"the network's owner should look for {suspects}",
    )


def _by_inventory(facts: Facts) -> Finding:
    if facts.stale:
        return failed(
            facts.stale, "an admin can find the cause in the conductor's log"
        )
    if _required(facts) == "network" and not facts.binding.port_ids:
        return passed("every guest of the network may call")
    if (network := facts.network) is None:
        return unchecked("the network's ports are not yours to see")
    callers = strict = {each.prefix: each for each in rules.callers(network)}
    if facts.channel.identity == "holder":
        callers = strict | {
            each.prefix: each for each in rules.holders(network)
        }
    ports = [port for port in network.ports if _is_asked_about(facts, port)]
    if not ports:
        if not (facts.names_guest or facts.binding.port_ids):
            return unchecked("the network has no guest's port")
        return _unknown(facts)
    refused = [port for port in ports if not _admitted(facts, callers, port)]
    if not refused:
        who = "the guest" if facts.names_guest else "each admitted port"
        if not all(_admitted(facts, strict, port) for port in ports):
            return passed(
                f"{who} is named as its address's holder, which this channel "
                "accepts though it is not proved"
            )
        return passed(f"{who} proves its {_required(facts)}, as required")
    found = _explain(facts, network, callers, refused[0])
    if len(ports) == 1:
        return found
    return found._replace(
        result="failed" if refused == ports else "warning",
        detail=f"{len(refused)} of {len(ports)} ports are refused; "
        + found.detail,
    )


def _unknown(facts: Facts) -> Finding:
    if not facts.names_guest:
        return failed(
            "none of the ports that the binding admits is on the network",
            "admit one that is",
            openstack(
                "channel binding set", facts.binding.id, "--port", "PORT"
            ),
        )
    return failed(
        "the inventory has no such port on this network, so its traffic "
        "would prove only the network",
        "plug the port in, or list it in the inventory file",
        openstack("server start", facts.server_id or "SERVER")
        if facts.guest
        else "",
    )


def _required(facts: Facts) -> str:
    channel = facts.channel
    return "instance" if channel.protocol == "rpc" else channel.require


def _is_asked_about(facts: Facts, port: Port) -> bool:
    if port_id := facts.port_id or (facts.guest and facts.guest.id):
        return port.id == port_id
    if facts.server_id:
        return port.instance_id == facts.server_id
    return port.id in (facts.binding.port_ids or [port.id])


def _sources(port: Port) -> list[str]:
    """Return the addresses that it may dial from: IPv4 if it has any."""
    if ipv4 := [each for each in port.fixed_ips if ":" not in each]:
        return ipv4
    if port.fixed_ips or not port.mac_address:
        return port.fixed_ips
    return [str(rules.link_local_address(port.mac_address))]


def _caller(callers: dict[str, Caller], port: Port) -> Caller:
    """Return the weakest identity among its addresses."""
    return min(
        (rules.longest_match(callers, x) for x in _sources(port)),
        key=lambda x: (bool(x.project_id), bool(x.port_id)),
        default=Caller(prefix=""),
    )


def _admitted(facts: Facts, callers: dict[str, Caller], port: Port) -> bool:
    caller, required = _caller(callers, port), _required(facts)
    if facts.binding.port_ids and caller.port_id not in facts.binding.port_ids:
        return False
    return required == "network" or bool(getattr(caller, f"{required}_id"))


def _explain(
    facts: Facts, network: Network, callers: dict[str, Caller], port: Port
) -> Finding:
    if facts.binding.port_ids and port.id not in facts.binding.port_ids:
        return failed(
            f"port {port.id} is not one that the binding admits",
            "admit it",
            openstack(
                "channel binding set", facts.binding.id, "--add-port", port.id
            ),
        )
    caller = _caller(callers, port)
    short = f"port {port.id} does not prove enough"
    if facts.channel.identity == "strict" and not (
        network.trusted or port.project_id == network.project_id
    ):
        return failed(
            f"{short}: it is another project's, and the network's owner "
            "could pose as it",
            "an admin can add the owner to [inventory] trusted_projects, or "
            "the channel's owner can require less",
            facts.edit_channel("--require", "network"),
        )
    if caller.port_id:
        cause = "no server is confirmed to own it"
        if caller.provisional:
            cause = "Nova has yet to confirm its server"
        return failed(
            f"{short}: {cause}",
            "an admin should check [nova] in the conductor's settings; or "
            "the channel's owner can require less",
            ""
            if facts.channel.protocol == "rpc"
            else facts.edit_channel("--require", "port"),
        )
    if facts.visitor:
        return failed(
            f"{short}: it has no address that is its own alone",
            "ask the network's owner to diagnose this port",
        )
    if facts.channel.identity == "holder":
        # What its neighbours could send is not the cause.
        return failed(
            f"{short}: it is not the only holder of its address",
            "give it a fixed address that no other port has",
        )
    # Where only the project is in doubt, a port of the same one is harmless.
    others = sorted(
        (each for each in network.ports if each.id != port.id),
        key=lambda each: each.project_id == port.project_id,
    )
    for other in others:
        if found := _shared_address(port, other):
            return found._replace(
                detail=f"{short}: {found.detail}",
                port_project_id=other.project_id,
            )
    return failed(
        f"{short}: it has no address that is its own alone",
        "give it one, or the channel's owner can require less",
        facts.edit_channel("--require", "network"),
    )


def _shared_address(port: Port, other: Port) -> Finding | None:
    if not other.filtered:
        return failed(
            f"port {other.id} can send from any address",
            "turn its port security on; an SR-IOV or bare metal port needs "
            "another network",
            openstack("port set", "--enable-port-security", other.id),
        )
    for pair in other.address_pairs:
        covered = ipaddress.ip_network(pair.cidr)
        if any(ipaddress.ip_address(x) in covered for x in _sources(port)):
            # Neutron matches the text, and most write one address bare.
            text = covered[0] if covered.num_addresses == 1 else covered
            spec = f"ip-address={text}"
            if mac := pair.mac_address or other.mac_address:
                spec += f",mac-address={mac}"
            return failed(
                f"port {other.id} may send from its address too, by the "
                f"allowed address pair {text}",
                "remove or narrow that pair",
                openstack("port unset", "--allowed-address", spec, other.id),
            )
    return None
