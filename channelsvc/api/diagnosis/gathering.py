"""Collects a diagnosis's facts: from SQL, then from Neutron and the hosts."""

from concurrent import futures
import logging
import time

from oslo_context import context as oslo_context

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.diagnosis.facts import Facts, PortBackend
from channelsvc.api.operations import lookup, shared_networks
from channelsvc.db.intent import channels, quotas
from channelsvc.db.observed import (
    guest_ports,
    members,
    networks,
    reports,
    tunnels,
)
from channelsvc.model.intent.binding import LINK_LOCAL_IPV6
from channelsvc.policies import binding as binding_policy
from channelsvc.policies import channel as channel_policy
from channelsvc.policies import network as network_policy
from channelsvc.rpc.calls import Unavailable

LOG = logging.getLogger(__name__)

#: The most hosts that one diagnosis has probe the backends.
HOSTS_PROBED = 4
#: The most port backends that one diagnosis asks Neutron about.
BACKENDS_READ = 4


def gather(
    context: RequestContext,
    binding_id: str,
    port_id: str | None,
    server_id: str | None,
) -> Facts:
    facts = _read(context, binding_id, port_id, server_id)
    if (port_id or server_id) and not facts.visitor:
        context.access.require(
            network_policy.SHOW,
            facts.binding.project_id,
            "only the network's owner may ask about one of its guests",
        )
        facts.port_id, facts.server_id = port_id, server_id
    elif facts.sees_network:
        facts.server_id = facts.binding.server_id
    if facts.served:
        with context.resources.diagnoses.acquire(context.access.project_id):
            if facts.binding.network_id:
                _ask_neutron(context, facts, facts.binding.network_id)
            _read_tunnels(context, facts)
            _ask_about_backends(context, facts)
            _ask_hosts(context, facts)
    return facts


def _read(
    context: RequestContext,
    binding_id: str,
    port_id: str | None,
    server_id: str | None,
) -> Facts:
    may = context.access.may
    with context.reading() as connection:
        binding, channel, visits = shared_networks.binding(context, binding_id)
        sees_network = may(network_policy.SHOW, binding.project_id)
        if (port_id or server_id) and not (visits or sees_network):
            # The channel's owner may have a guest there too.
            scope = [binding.scope_id]
            visits = binding_id in shared_networks.open_bindings(
                context, scope
            )
        if visits:
            context.access.require(binding_policy.DIAGNOSE)
        elif not may(binding_policy.DIAGNOSE, binding.project_id):
            context.access.require(binding_policy.DIAGNOSE, channel.project_id)
        (channel,) = channels.for_statuses(connection, [channel.id]).values()
        hosts = reports.Hosts(connection, [binding], time.time())
        host_states, conductor_fault = hosts.of(binding)
        status = hosts.status(binding, channel, may(binding_policy.SHOW_HOSTS))
        facts = Facts(
            binding,
            channel,
            sees_backends=may(
                channel_policy.SHOW_BACKENDS, channel.project_id
            ),
            sees_hosts=may(binding_policy.SHOW_HOSTS),
            sees_network=sees_network,
            host_states=sorted(host_states, key=lambda each: each.host),
            conductor_fault=conductor_fault,
            addresses=status.addresses,
            operating=status.operating,
            port_lost=hosts.port_lost(binding),
            stale=hosts.stale.get(binding.scope_id, ""),
            polls_fail=set(members.states(connection, time.time()))
            == {"failing"},
            can_switch=context.since("1.1"),
        )
        if visits:
            # By its id, since any project's port can name a server.
            port = shared_networks.own_guest(
                context, binding.scope_id, port_id, server_id
            )
            facts.port_id, facts.server_id = port.id, port.instance_id
            facts.visitor = port.project_id
            facts.operating = facts.operating.without_guests()
        return facts


def _ask_neutron(
    context: RequestContext, facts: Facts, network_id: str
) -> None:
    if context.resources.conf.inventory.driver != "neutron":
        facts.guest_unread = "the inventory is a file, with no Neutron to ask"
    elif not facts.names_guest:
        facts.guest_unread = "it needs a guest: name a server or a port"
    else:
        try:
            facts.guest = context.resources.conductor.read_guest(
                network_id, facts.port_id, facts.server_id
            )
        except Unavailable as error:
            facts.guest_unread = _unanswered(facts, "Neutron", error)
    if guest := facts.guest:
        lookup.fetch_network(context, network_id, fresh=True)
        facts.sees_guest = context.access.may(
            network_policy.SHOW, guest.project_id
        )
        if guest.on_ovn and facts.binding.mode == "link_local":
            # Under OVN a VM is served on its own host, and by no other.
            own = [x for x in facts.host_states if x.host == guest.host]
            facts.host_states = own or facts.host_states
    if facts.sees_network or facts.visitor:
        with context.reading() as connection:
            facts.network = networks.get(connection, network_id)


def _read_tunnels(context: RequestContext, facts: Facts) -> None:
    channel = facts.channel
    backends = [each for each in channel.undrained_backends if each.port_id]
    if not (backends or channel.direction == "inbound"):
        return
    with context.reading() as connection:
        names = (each.host for each in facts.host_states)
        facts.tunnel_hosts = tunnels.hosts(connection, names)
        quota = quotas.get(connection, channel.project_id)
        ports = guest_ports.get_many(connection, (x.name for x in backends))
        hosts = tunnels.link_local_hosts(connection, ports.values())
    facts.port_backends_allowed = quota.port_backends or not channel.delegated
    for backend in backends:
        numbers = [backend.port] if backend.port else channel.ports
        known = PortBackend(backend.name, numbers)
        port = ports.get(backend.name)
        if port and port.project_id == channel.project_id:
            known.network_id = port.network_id
            known.takes_tunnels = bool(hosts[port.port_id])
            if ":" in port.ip_address:
                known.source = LINK_LOCAL_IPV6
        facts.port_backends.append(known)


def _ask_about_backends(context: RequestContext, facts: Facts) -> None:
    """Read the security groups of port backends, for the channel's owner."""
    driver = context.resources.conf.inventory.driver
    if driver != "neutron" or not facts.sees_backends:
        return
    for backend in facts.port_backends[:BACKENDS_READ]:
        if backend.network_id:
            try:
                backend.guest = context.resources.conductor.read_guest(
                    backend.network_id, backend.port_id, None
                )
            except Unavailable as error:
                LOG.warning("Could not read %s: %s", backend.port_id, error)
                return


def _ask_hosts(context: RequestContext, facts: Facts) -> None:
    hosts: list[str] = []
    for host_state in facts.host_states:
        if host_state.agent != "alive":
            facts.unprobed[host_state.host] = "the agent is not reporting"
        elif len(hosts) < HOSTS_PROBED:
            hosts.append(host_state.host)
        else:
            facts.unprobed[host_state.host] = (
                f"only {HOSTS_PROBED} are asked, and those found no fault"
            )
    # The thread's context holds the request's id, for the agent's log.
    request = oslo_context.get_current()
    inherit = request.update_store if request else None
    probe = context.resources.probes.probe
    ids = facts.channel.id, facts.binding.id
    with futures.ThreadPoolExecutor(HOSTS_PROBED, "probe", inherit) as pool:
        answers = {host: pool.submit(probe, host, *ids) for host in hosts}
    for host, answer in answers.items():
        try:
            facts.probes[host] = answer.result()
        except Unavailable as error:
            facts.unprobed[host] = _unanswered(facts, "the agent", error)


def _unanswered(facts: Facts, whom: str, error: Unavailable) -> str:
    """The cause may name a broker or a controller, so it is for admins."""
    LOG.warning("Could not ask %s about %s: %s", whom, facts.binding.id, error)
    cause = f" ({error})" if facts.sees_hosts else ""
    return f"{whom} could not be asked just now{cause}"
