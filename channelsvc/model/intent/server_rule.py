"""Whether a rule for servers suits its channel."""

from collections.abc import Collection

from channelsvc.model.intent import kinds
from channelsvc.model.intent.channel import Channel
from channelsvc.model.intent.rule import RuleSpec


def fault(
    rule: RuleSpec, channel: Channel, trusted_projects: Collection[str]
) -> str:
    """Return why the rule may bind no server, or "" if it may."""
    if not isinstance(channel.kind, kinds.Rpc):
        return "servers: applies only to rpc channels"
    if channel.kind.rpc.needs_alias and not rule.alias_key:
        return "alias_key: is required, because the channel uses {alias}"
    if rule.link == "network" and not channel.ports:
        return "link: the channel has no ports for guests to dial; give it one"
    # Whoever chooses an alias chooses whose messages a server gets.
    tenants = set(rule.project_ids) - {channel.project_id, *trusted_projects}
    if rule.alias_key and tenants:
        return (
            f"alias_key: members of project {min(tenants)} could choose their "
            "servers' aliases; it must own the channel, or be in [inventory] "
            "trusted_projects"
        )
    return ""
