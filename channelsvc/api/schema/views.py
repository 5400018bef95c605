"""The bodies of requests and responses. No other field can be shown."""

import datetime
from typing import Annotated, Any, Literal, TypeVar, cast

import pydantic
from pydantic import Field

from channelsvc.model import text
from channelsvc.model.base import Model, Since
from channelsvc.model.intent import binding, channel, http, rule
from channelsvc.model.intent.history import Stored
from channelsvc.model.observed import network
from channelsvc.model.operating_status import OperatingStatus
from channelsvc.model.status import HostStatus, Status
from channelsvc.model.wire.report import BackendHealth, Usage

View = TypeVar("View", bound=Model)

#: Stands for a header's value that the caller may not see.
HIDDEN = "***"


def of(view: type[View], item: Stored, **more: Any) -> View:
    """Return a view with those of an item's fields that it has, and more."""
    fields = more | {n: value for n, value in item if n in view.model_fields}
    if item.unreadable:
        return cast(View, view.model_construct(**fields))
    return view.model_validate(fields, from_attributes=True)


def _subset(name: str, doc: str, model: type[Model], *names: str) -> Any:
    """Return a model with only some of another's fields."""
    fields = model.model_fields
    chosen: Any = {n: (fields[n].annotation, fields[n]) for n in names}
    return pydantic.create_model(name, __base__=Model, __doc__=doc, **chosen)


class _FlatChannel(channel.ChannelRecord, channel.ChannelSpec):
    """A stored channel, with every kind's fields."""


OfferedChannel = _subset(
    "OfferedChannel",
    "A channel, as a project that only uses it sees it.",
    _FlatChannel,
    *channel.PUBLIC_FIELDS,
)
_Admission = _subset(
    "_Admission", "Whom a binding admits.", binding.BindingSpec, "port_ids"
)


class BindingUpdate(_Admission):  # type: ignore[misc,valid-type]
    """The fields of a binding that can be changed."""

    mode: Annotated[binding.Mode, Since("1.1")] = Field(
        default="link_local",
        description="Switching it changes the endpoints, and ends the "
        "binding's connections.",
    )
    subnet_id: Annotated[text.Uuid | None, Since("1.1")] = Field(
        default=None, description="With a switch to port mode, its subnet."
    )
    ip_address: Annotated[text.Address | None, Since("1.1")] = Field(
        default=None, description="With a switch to port mode, its address."
    )


class ChannelUpdate(channel.ChannelSpec):
    """The fields of a channel that can be set."""

    delegated: bool | None = Field(
        default=None,
        description="Its project manages it, within the backend_cidrs of "
        "its quota. True for a channel that a tenant creates.",
    )


class ChannelCreate(ChannelUpdate):
    """A new channel."""

    project_id: text.ProjectId | None = Field(
        default=None, description="Its owner; the caller's project by default."
    )


class TlsView(http.Tls):
    """Verified TLS between a host and the backends."""

    client_key: str | None = Field(default=None, exclude=True, repr=False)


class HttpView(http.HttpSettings):
    """What happens to each request on its way to a backend."""

    tls: TlsView | None = Field(
        default=None, description="Speak TLS to the backends."
    )
    private_key: str | None = Field(default=None, exclude=True, repr=False)


class OwnedChannel(channel.ChannelRecord, channel.ChannelSpec):
    """A channel, as its own project and admins see it."""

    http: HttpView | None = Field(description="For http channels.")
    signing_secret: str | None = Field(default=None, exclude=True, repr=False)
    signed: bool = Field(description="It has a signing secret.")
    shared_with: list[str] = Field(
        description="The projects that may use it while it is shared. From "
        "microversion 1.1, making it private empties this."
    )


def owned_channel(item: channel.Channel, shares: set[str]) -> OwnedChannel:
    signed = bool(dict(item).get("signing_secret"))
    more = {"http": None, "signed": signed, "shared_with": sorted(shares)}
    return of(OwnedChannel, item, **more)


def hide_header_values(view: OwnedChannel) -> OwnedChannel:
    if view.http is None:
        return view
    hidden = {"headers": dict.fromkeys(view.http.headers, HIDDEN)}
    return view.model_copy(
        update={"http": view.http.model_copy(update=hidden)}
    )


class BindingView(binding.Binding):
    """A binding, with its status and usage."""

    conflict: str | None = Field(default=None, exclude=True)
    channel_name: str = Field(description="The channel's name.")
    network_name: str | None = Field(
        description="The network's name, for those who may see the network."
    )
    ip_address: text.Address | None = Field(
        default=None,
        description="In port mode, the address that was asked for. From "
        "microversion 1.2, otherwise the one that its port got.",
    )
    ip_address_allocated: Annotated[bool, Since("1.2")] = Field(
        description="Neutron chose ip_address."
    )
    awaits_agent: Annotated[bool, Since("1.2")] = Field(
        description="It is IDLE while an agent has yet to report, so a host "
        "may carry its network all the same."
    )
    endpoints: list[str] = Field(description="The URLs that guests dial.")
    callers: Annotated[channel.Callers | None, Since("1.1")] = Field(
        description="Who may dial its guests, if the channel is inbound. It "
        "then has no endpoints."
    )
    sources: Annotated[list[str], Since("1.1")] = Field(
        description="If the channel is inbound, the addresses that "
        "connections come from, which the guests' security groups must admit."
    )
    guest_ports: Annotated[list[int], Since("1.1")] = Field(
        description="If the channel is inbound, the guests' TCP ports that "
        "callers may dial."
    )
    status: Status = Field(description="Whether hosts serve it.")
    status_detail: str = Field(description="Why it has that status.")
    operating_status: Annotated[OperatingStatus, Since("1.1")] = Field(
        description="Whether its traffic gets through, by health checks and "
        "real connections."
    )
    operating_status_detail: Annotated[str, Since("1.1")] = Field(
        description="Why it has that operating status. It names no backend."
    )
    wanted_by_rule: Annotated[bool, Since("1.1")] = Field(
        description="A rule wants the channel on this network, so unbinding "
        "it is a lasting opt-out."
    )
    read_only: Annotated[bool, Since("1.1")] = Field(
        description="The caller sees it only because it is open to its "
        "project's servers on another project's network. Its usage is then "
        "zero, and port_ids lists only that project's ports."
    )
    usage: Usage = Field(description="Its traffic, summed over the hosts.")
    backends: list[BackendHealth] = Field(
        description="For the channel's owner; empty for others."
    )
    hosts: list[HostStatus] = Field(
        description="Its status on each host, for admins; empty for others."
    )


class Removal(Model):
    """What is left of a binding that has been deleted."""

    served: bool = Field(
        description="Some host has not yet reported that it is closed."
    )
    has_port: bool = Field(description="Its Neutron port is still there.")


class Approval(Model):
    """A decision on a binding."""

    revision: Annotated[int | None, Since("1.1")] = Field(
        default=None,
        description="Refuse with 412 unless the binding has this revision, "
        "so as not to override a decision that you have not seen.",
    )


class Rejection(Approval):
    """A decision against a binding."""

    reason: Annotated[binding.Reason | None, Since("1.1")] = Field(
        default=None, description="Why. The network's project is shown it."
    )


class TargetView(Model):
    """A guest's Neutron port."""

    instance_id: str | None = Field(description="Its server, if it has one.")
    port_id: str = Field(description="The port.")
    network_id: str = Field(description="The port's network.")
    project_id: str | None = Field(description="The port's project.")
    ip_address: str = Field(description="The address that is dialled.")


class NetworkView(network.NetworkSummary):
    """A network that channels can be bound to."""

    channels: list[str] = Field(description="The channels bound to it.")
    opted_out: list[str] = Field(
        description="The channels that rules may not bind to it."
    )
    read_only: Annotated[bool, Since("1.1")] = Field(
        default=False,
        description="It is another project's, and the caller's has servers "
        "on it. Only the channels that are open to those are listed.",
    )


class RuleView(rule.Rule):
    """An auto-bind rule."""

    channel_name: str = Field(description="The channel's name.")
    binding_count: int = Field(description="How many bindings it has made.")
    status_detail: Annotated[str, Since("1.1")] = Field(
        description="In a rule for servers, why some are not bound."
    )


class Counts(Model):
    """A number of channels and of bindings; as a quota, -1 is no limit."""

    channels: int = Field(description="Channels that the project owns.")
    bindings: int = Field(
        description="Bindings on its networks and servers, less those that "
        "rules made. One with a quota_project_id counts there instead."
    )


class QuotaView(Counts):
    """The quota in force for a project."""

    project_id: str = Field(description="The project.")
    backend_cidrs: list[str] = Field(
        description="Where the project's own channels may lead."
    )
    port_backends: Annotated[bool, Since("1.1")] = Field(
        description="Its channels may lead to its own Neutron ports."
    )
    usage: Counts = Field(description="What the project has now.")
    defaulted: Annotated[list[str], Since("1.2")] = Field(
        description="Which of channels and bindings follow the default."
    )


class AgentUpdate(Model):
    """The fields of an agent that can be changed."""

    drain: bool = Field(
        default=False,
        description="Move this gateway's ports to others, and give it none.",
    )


class AgentView(Model):
    """A host's agent, as its reports show it."""

    host: str = Field(description="The host's name.")
    version: str = Field(description="The release that it runs.")
    gateway: bool = Field(description="It takes port mode bindings.")
    serve_metadata: Annotated[bool, Since("1.2")] = Field(
        description="It plugs OVN's metadata ports in Neutron's stead."
    )
    alive: bool = Field(description="Its reports are arriving.")
    interval: int = Field(description="Seconds between its reports.")
    created_at: datetime.datetime = Field(description="Its first report.")
    reported_at: datetime.datetime = Field(description="Its last report.")
    drain: Annotated[bool, Since("1.2")] = Field(
        description="Its ports are to move to other gateways."
    )
    drain_detail: Annotated[str, Since("1.2")] = Field(
        description="While a drained gateway has ports, what becomes of them."
    )
    port_count: Annotated[int, Since("1.2")] = Field(
        description="How many port mode bindings have their port there."
    )


class Caller(Model):
    """Whom the request's token stands for."""

    project_id: str | None = Field(
        description="Its project; null for a system token."
    )
    admin: bool = Field(
        description="Policy lets it manage channels that are not delegated."
    )


class Link(Model):
    rel: str = Field(description="What it leads to.")
    href: str = Field(description="The URL.")


class Version(Model):
    """A major version of the API."""

    id: str = Field(description="Its name.")
    status: Literal["CURRENT"] = Field(description="Whether to use it.")
    min_version: str = Field(description="The oldest microversion.")
    max_version: str = Field(description="The newest microversion.")
    links: list[Link] = Field(description="Its root and its OpenAPI document.")
    proxy_url: Annotated[str, Since("1.1")] = Field(
        description="The proxy through which inbound channels are dialled."
    )


class Versions(Model):
    versions: list[Version] = Field(description="The major versions.")


class Health(Model):
    status: Literal["OK", "DEGRADED"] = Field(
        description="The database answers. DEGRADED means that the broker is "
        "down or mismatched, so changes are stored but reach no host, or that "
        "one of this process's requests is stuck."
    )
    broker: Literal["up", "down", "mismatched", "unknown"] = Field(
        description="mismatched means that it refuses the queue options."
    )
    conductor: Literal["up", "down", "unknown"] = Field(
        description="Whether any conductor listens on the broker."
    )


class Fault(Model):
    status: int = Field(description="The HTTP status.")
    code: str = Field(description="The kind of error; it never changes.")
    title: str = Field(description="The status in words.")
    detail: str = Field(description="What is wrong, and what to do.")
    request_id: str = Field(description="What to look for in the logs.")
    field: str | None = Field(description="The field at fault, if one is.")


class Faults(Model):
    errors: list[Fault] = Field(description="One entry for each fault.")
