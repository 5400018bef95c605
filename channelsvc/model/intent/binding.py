"""A binding: one channel, open on one network."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from channelsvc.model import text
from channelsvc.model.base import Model, Since
from channelsvc.model.intent import history, rpc
from channelsvc.model.observed import network

Mode = Literal["link_local", "port"]
Decision = Literal["approved", "pending", "rejected"]
Reason = Annotated[str, Field(max_length=1024), AfterValidator(text.printable)]

LINK_LOCAL_IPV4 = network.LINK_LOCAL_IPV4
LINK_LOCAL_IPV6 = network.LINK_LOCAL_IPV6

#: The fields of a binding that make no difference to what hosts serve.
_BOOKKEEPING = {"project_id", "rule_id", "mandatory", "revision", "updated_at"}


class BindingSettings(Model):
    """The part of a binding that hosts need in order to serve it."""

    channel_id: text.Uuid = Field(description="The channel to open.")
    mode: Mode = Field(
        default="link_local",
        description="Serve on the link-local address, or on a Neutron port "
        "of the binding's own.",
    )
    port_ids: text.Distinct[text.Uuid] = Field(
        default=[],
        max_length=256,
        description="Admit only these Neutron ports; all when empty.",
    )
    server_id: text.Uuid | None = Field(
        default=None,
        description="For an rpc channel, the one server to serve.",
    )
    alias: rpc.Alias | None = Field(
        default=None,
        description="The server's {alias} in the channel's topic. Only the "
        "channel's owner may set it.",
    )
    link: rpc.Link | None = Field(
        default=None,
        description="How a server with no network is reached; virtio_serial "
        "by default.",
    )

    @property
    def shares_network(self) -> bool:
        """Tell whether it can be one of several of its channel on a network.

        Such bindings admit the same callers, so one listener serves them all.
        The bridge tells their servers apart.
        """
        narrowed = self.link or self.port_ids or self.mode != "link_local"
        return bool(self.server_id and not narrowed)


class BindingSpec(BindingSettings):
    """Everything that a network's owner sets."""

    network_id: text.Uuid | None = Field(
        default=None,
        description="The network to open it on. Required, unless there is a "
        "server_id.",
    )
    subnet_id: text.Uuid | None = Field(
        default=None, description="In port mode, the subnet of the port."
    )
    ip_address: text.Address | None = Field(
        default=None, description="In port mode, the address of the port."
    )

    @property
    def scope_id(self) -> str:
        """The network's id or, for a binding with no network, the server's."""
        return self.network_id or self.server_id or ""


class Binding(history.Stored, BindingSpec):
    """A stored binding."""

    id: text.Uuid = Field(description="The binding's id.")
    project_id: text.ProjectId = Field(description="The network's project.")
    quota_project_id: Annotated[text.ProjectId | None, Since("1.1")] = Field(
        default=None,
        description="The channel's project, if a member of it bound another "
        "project's server. The binding then uses that quota instead.",
    )
    decision: Decision = Field(description="What the channel's owner said.")
    rejection_reason: Annotated[Reason, Since("1.1")] = Field(
        default="", description="Why it is rejected, if the owner said."
    )
    rule_id: text.Uuid | None = Field(
        default=None, description="The rule that made it, if one did."
    )
    mandatory: bool = Field(
        default=False, description="A mandatory rule wants it on this network."
    )
    mode_by_rule: Annotated[bool, Since("1.1")] = Field(
        default=False,
        description="A rule whose mode is auto put it in port mode.",
    )
    withdrawn: bool = Field(
        default=False,
        description="The project has lost its access to the channel.",
    )
    conflict: str | None = Field(
        default=None, description="Why it does not hold the channel's ports."
    )

    @property
    def admitted(self) -> bool:
        """Tell whether hosts serve it, if they serve its channel."""
        return self.decision == "approved" and not (
            self.withdrawn or self.conflict or self.unreadable
        )

    @property
    def by_server_rule(self) -> bool:
        """Tell whether a rule for servers made it."""
        return bool(self.rule_id and self.server_id)

    def served_like(self, other: "Binding") -> bool:
        """Tell whether two revisions differ in nothing that hosts need."""
        differing = {n for n, value in self if value != getattr(other, n)}
        return differing <= _BOOKKEEPING
