"""Collecting a case's facts: from SQL, then from Neutron and the hosts."""

from concurrent import futures
import logging

from oslo_context import context

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.diagnosis.facts import Case
from channelsvc.api.operations import lookup
from channelsvc.db.observed import networks, reports
from channelsvc.policies import binding as binding_policy
from channelsvc.policies import channel as channel_policy
from channelsvc.policies import network as network_policy
from channelsvc.rpc.calls import Unavailable

LOG = logging.getLogger(__name__)

#: The most hosts that one diagnosis has probe the backends.
HOSTS_PROBED = 4


def gather(
    call: RequestContext,
    binding_id: str,
    port_id: str | None,
    server_id: str | None,
) -> Case:
    case = _read(call, binding_id)
    if port_id or server_id:
        call.access.require(
            network_policy.SHOW,
            case.binding.project_id,
            "only the network's owner may ask about one of its guests",
        )
        case.port_id, case.server_id = port_id, server_id
    elif case.sees_network:
        case.server_id = case.binding.server_id
    if case.served:
        with call.resources.diagnoses.acquire(call.access.project_id):
            if case.binding.network_id:
                _ask_neutron(call, case, case.binding.network_id)
            _ask_hosts(call, case)
    return case


def _read(call: RequestContext, binding_id: str) -> Case:
    may = call.access.may
    with call.reading() as connection:
        binding, channel = lookup.binding(call, binding_id)
        call.access.require(
            binding_policy.DIAGNOSE,
            binding.project_id
            if may(binding_policy.DIAGNOSE, binding.project_id)
            else channel.project_id,
        )
        carriers, obstacle = reports.hosts_of(connection, binding)
        statuses = reports.statuses(
            connection, [binding], {channel.id: channel}
        )
        return Case(
            binding,
            channel,
            sees_backends=may(
                channel_policy.SHOW_BACKENDS, channel.project_id
            ),
            sees_hosts=may(binding_policy.SHOW_HOSTS),
            sees_network=may(network_policy.SHOW, binding.project_id),
            carriers=sorted(carriers, key=lambda each: each.host),
            obstacle=obstacle,
            addresses=statuses[binding.id].addresses,
        )


def _ask_neutron(call: RequestContext, case: Case, network_id: str) -> None:
    if call.resources.conf.inventory.driver != "neutron":
        case.guest_unread = "the inventory is a file, with no Neutron to ask"
    elif not case.names_guest:
        case.guest_unread = "it needs a guest: name a server or a port"
    else:
        try:
            case.guest = call.resources.conductor.read_guest(
                network_id, case.port_id, case.server_id
            )
        except Unavailable as error:
            case.guest_unread = _excuse(case, "Neutron", error)
    if guest := case.guest:
        lookup.fetch_network(call, network_id, fresh=True)
        case.sees_guest = call.access.may(
            network_policy.SHOW, guest.project_id
        )
        if guest.on_ovn and case.binding.mode == "link_local":
            # Under OVN a VM is served on its own host, and by no other.
            own = [x for x in case.carriers if x.host == guest.host]
            case.carriers = own or case.carriers
    if case.sees_network:
        with call.reading() as connection:
            case.network = networks.get(connection, network_id)


def _ask_hosts(call: RequestContext, case: Case) -> None:
    hosts: list[str] = []
    for carrier in case.carriers:
        if carrier.agent != "alive":
            case.unprobed[carrier.host] = "the agent is not reporting"
        elif len(hosts) < HOSTS_PROBED:
            hosts.append(carrier.host)
        else:
            case.unprobed[carrier.host] = (
                f"only {HOSTS_PROBED} are asked, and those found no fault"
            )
    # The thread's context holds the request's id, for the agent's log.
    request = context.get_current()
    inherit = request.update_store if request else None
    with futures.ThreadPoolExecutor(HOSTS_PROBED, "probe", inherit) as pool:
        answers = {
            host: pool.submit(
                call.resources.probes.probe,
                host,
                case.channel.id,
                case.binding.id,
            )
            for host in hosts
        }
    for host, answer in answers.items():
        try:
            case.probes[host] = answer.result()
        except Unavailable as error:
            case.unprobed[host] = _excuse(case, "the agent", error)


def _excuse(case: Case, whom: str, error: Unavailable) -> str:
    """The cause may name a broker or a controller, so it is for admins."""
    LOG.warning("Could not ask %s about %s: %s", whom, case.binding.id, error)
    cause = f" ({error})" if case.sees_hosts else ""
    return f"{whom} could not be asked just now{cause}"
