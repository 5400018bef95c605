"""What a conductor tells a host to serve: the wire and on-disk format."""

from channelsvc.model.base import Model
from channelsvc.model.intent.binding import BindingSettings
from channelsvc.model.intent.channel import ChannelSettings
from channelsvc.model.observed.identity import Caller

#: The newest plan format that this release reads and writes.
FORMAT = 1


class ChannelPlan(ChannelSettings):
    id: str
    revision: int
    #: For a delegated channel, the only addresses that its backends may
    #: resolve to. None means any.
    allowed_cidrs: list[str] | None = None


class PortPlan(Model):
    """The Neutron port of a ``port`` mode binding."""

    id: str
    mac_address: str
    #: Each with its subnet's prefix length: ``10.0.0.5/24``.
    addresses: list[str]
    gateways: list[str] = []
    mtu: int | None = None


class BindingPlan(BindingSettings):
    """A binding to serve: approved, and of an enabled channel."""

    id: str
    revision: int
    port: PortPlan | None = None


class UnreadableBinding(Model):
    """A binding whose settings, or whose channel's, need a newer release."""

    id: str
    revision: int
    channel_revision: int


class NetworkPlan(Model):
    id: str
    #: Grows with every change to anything in this plan or its channels.
    revision: int
    anchors: list[str] = []
    #: The network's subnets: the only sources that ``port`` mode admits.
    cidrs: list[str] = []
    callers: list[Caller] = []
    #: Empty when the host should serve nothing here, or the network is gone.
    bindings: list[BindingPlan] = []
    #: The bindings that were closed because the agent cannot read them.
    unreadable: list[UnreadableBinding] = []


class PlanRequest(Model):
    """A host's request for the plans of the networks at some anchors."""

    host: str
    #: The newest format that the agent reads.
    format: int = FORMAT
    anchors: list[str] = []
    #: The revision that the host has of each of those networks that it
    #: serves. Every id here is answered, unless it is unchanged.
    known: dict[str, int] = {}
    #: Networks to read again from the inventory before answering, because
    #: an unknown caller is waiting.
    refresh: list[str] = []


class HostPlan(Model):
    """The answer. A network that is left out has not changed."""

    format: int = FORMAT
    networks: list[NetworkPlan] = []
    #: The channels of all the bindings in ``networks``.
    channels: list[ChannelPlan] = []
    #: The networks in ``refresh`` that the inventory really answered for.
    refreshed: list[str] = []
