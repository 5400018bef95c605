"""The hops that the database decides: sharing, approval and binding."""

from channelsvc.api.diagnosis import names
from channelsvc.api.diagnosis.facts import Facts, openstack
from channelsvc.api.diagnosis.finding import Finding, failed, passed, unchecked


def sharing(facts: Facts) -> Finding:
    if not facts.binding.withdrawn:
        return passed("the network's project may use the channel")
    return failed(
        "the channel is no longer shared with the network's project",
        "the channel's owner can share it",
        openstack(
            "channel add project", facts.channel.id, facts.binding.project_id
        ),
    )


def approval(facts: Facts) -> Finding:
    if facts.binding.decision == "approved":
        return passed("the binding is approved")
    if facts.binding.unreadable:
        return unchecked("this release cannot read the binding")
    detail = "the binding is waiting for approval"
    remedy = "the channel's owner can approve it"
    if facts.binding.decision == "rejected":
        reason = facts.binding.rejection_reason
        detail = f"the channel's owner rejected the binding{reason and ': '}"
        detail += reason
        remedy += "; to ask again, unbind it and bind it again"
    command = openstack("channel binding approve", facts.binding.id)
    return failed(detail, remedy, command)


def binding(facts: Facts) -> Finding:
    if unreadable := facts.binding.unreadable or facts.channel.unreadable:
        return failed(unreadable)
    if not facts.channel.enabled:
        return failed(
            "the channel is disabled",
            "its owner can enable it",
            facts.edit_channel("--enable"),
        )
    if conflict := facts.binding.conflict:
        return failed(
            conflict if facts.sees_network else "its port is taken",
            "unbind the other channel, or bind this one in port mode",
            facts.switch("port"),
        )
    detail = "the channel is bound, and enabled"
    if facts.channel.hostnames:
        detail += f"; {names.advice(facts)}"
    return passed(detail)
