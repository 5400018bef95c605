"""Whose objects a manifest answers for: what is exported, and pruned."""

from collections.abc import Collection
import dataclasses

from channelclient.manifest.deployment import Deployment
from channelclient.resources import Binding, Channel, OptOut, Rule


@dataclasses.dataclass(frozen=True)
class Scope:
    """The objects of some projects or, with None, of all."""

    live: Deployment
    project_ids: Collection[str] | None

    def has_project(self, project_id: str | None) -> bool:
        return self.project_ids is None or project_id in self.project_ids

    def has_channel(self, channel: Channel) -> bool:
        # An admin may manage a channel in a tenant's project.
        manages = self.live.caller.admin or bool(channel.delegated)
        return manages and self.has_project(channel.project_id)

    def has_rule(self, rule: Rule) -> bool:
        channel = self.live.channels.get(rule.channel_id)
        return channel is not None and self.has_channel(channel)

    def has_binding(self, binding: Binding) -> bool:
        """A binding is its network's project's, if that could have made it."""
        if self.has_project(binding.quota_project_id or binding.project_id):
            return True
        channel = self.live.channels.get(binding.channel_id)
        return bool(
            channel
            and self.live.caller.admin
            and self.has_channel(channel)
            and not (
                binding.withdrawn or _may_use(binding.project_id, channel)
            )
        )

    def has_opt_out(self, opt_out: OptOut) -> bool:
        return self.has_project(opt_out.project_id)

    @property
    def has_quotas(self) -> bool:
        """Quotas are the operator's, and not those of the projects in them."""
        return self.has_project(self.live.caller.project_id)


def obstacle(live: Deployment, item: Channel | Rule | Binding | OptOut) -> str:
    """Say why no manifest can stand for an object, if that is so.

    Such an object is left out of exports, and so is never pruned.
    """
    if getattr(item, "unreadable", ""):
        return "the service cannot read it"
    if isinstance(item, Channel):
        twin = live.has_twin(item)
        return "its project has another of that name" if twin else ""
    channel = live.channels.get(item.channel_id)
    if channel is None or (isinstance(item, Binding) and item.withdrawn):
        return "the channel is not shared with its project"
    # To its channel's owner, making a binding is also approving it.
    owner = live.caller.admin or channel.project_id == live.caller.project_id
    if isinstance(item, Binding) and item.decision != "approved" and owner:
        return f"it is {item.decision}, and making it anew would approve it"
    return ""


def _may_use(project_id: str, channel: Channel) -> bool:
    return (
        channel.visibility == "public"
        or project_id == channel.project_id
        or project_id in (channel.shared_with or ())
    )
