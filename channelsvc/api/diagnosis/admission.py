"""The hops that the database decides: sharing, approval and binding."""

from channelsvc.api.diagnosis.facts import Case, Finding, openstack


def sharing(case: Case) -> Finding:
    if not case.binding.withdrawn:
        return Finding("passed", "the network's project may use the channel")
    return Finding(
        "failed",
        "the channel is no longer shared with the network's project",
        "the channel's owner can share it",
        openstack(
            "channel add project", case.channel.id, case.binding.project_id
        ),
    )


def approval(case: Case) -> Finding:
    if case.binding.decision == "approved":
        return Finding("passed", "the binding is approved")
    return Finding(
        "failed",
        "the channel's owner rejected the binding"
        if case.binding.decision == "rejected"
        else "the binding is waiting for approval",
        "the channel's owner can approve it",
        openstack("channel binding approve", case.binding.id),
    )


def binding(case: Case) -> Finding:
    if unreadable := case.binding.unreadable or case.channel.unreadable:
        return Finding("failed", unreadable)
    if not case.channel.enabled:
        return Finding(
            "failed",
            "the channel is disabled",
            "its owner can enable it",
            case.edit_channel("--enable"),
        )
    if conflict := case.binding.conflict:
        return Finding(
            "failed",
            conflict if case.sees_network else "its port is taken",
            "unbind the other channel, or bind this one in port mode",
            case.rebind("--mode", "port"),
        )
    return Finding("passed", "the channel is bound, and enabled")
