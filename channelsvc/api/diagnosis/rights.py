"""Whether the caller may run the command that a remedy offers."""

from channelsvc.api.diagnosis.facts import Facts
from channelsvc.api.diagnosis.finding import Finding
from channelsvc.api.operations import delegation
from channelsvc.model import errors
from channelsvc.policies import agent, base, binding, channel, quota
from channelsvc.policies.access import Access


def may_run(access: Access, facts: Facts, finding: Finding) -> bool:
    """Tell whether policy lets the caller run every part of the command."""
    return all(
        _may_run(access, facts, part, finding.port_project_id)
        for part in finding.command.split(" && ")
    )


def _may_run(
    access: Access, facts: Facts, command: str, port_project_id: str | None
) -> bool:
    network, owner = facts.binding.project_id, facts.channel.project_id
    guest = port_project_id or facts.guest_project_id or network
    match command.split():
        case ["openstack", "channel", "set", *_]:
            return _controls(access, facts, channel.UPDATE)
        case ["openstack", "channel", "add", "project", *_]:
            return _controls(access, facts, channel.SHARE)
        case ["openstack", "channel", "diagnose", *_]:
            return facts.sees_backends
        case ["openstack", "channel", "binding", "approve", *_]:
            return access.may(binding.APPROVE, owner)
        case ["openstack", "channel", "binding", "set", *_]:
            return access.may(binding.UPDATE, network)
        case ["openstack", "channel", "bind", *_]:
            return access.may(binding.CREATE, network)
        case ["openstack", "channel", "unbind", *_]:
            return access.may(binding.DELETE, network)
        case ["openstack", "channel", "quota", *_]:
            return access.may(quota.UPDATE, owner)
        case ["openstack", "channel", "agent", *_]:
            return access.may(agent.SHOW)
        # By default, Neutron and Nova let members change their project's own.
        case ["openstack", "subnet" | "router", *_]:
            project_id = network
        case ["openstack", "server" | "port" | "security", *_]:
            project_id = guest
        case _:
            return access.may(base.IS_ADMIN)  # It is run on a host.
    return access.may(base.IS_ADMIN) or access.may(base.IS_MEMBER, project_id)


def _controls(access: Access, facts: Facts, rule: str) -> bool:
    try:
        delegation.require_control(access, rule, facts.channel)
    except errors.Forbidden:
        return False
    return True
