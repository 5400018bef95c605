"""What a conductor tells a host to serve: the wire and on-disk format."""

from pydantic import ConfigDict, Field

from channelsvc.model.base import Model
from channelsvc.model.intent.binding import BindingSettings
from channelsvc.model.intent.channel import ChannelSettings
from channelsvc.model.observed.identity import Caller

#: The newest plan format that this release reads and writes.
FORMAT = 3
#: The oldest that it still writes. Format 2 added networks' ``project_id``,
#: ``guests`` and ``published``, and channels' ``port_routes``. Format 3 added
#: callers' ``holder``, channels' ``listing`` and backends' ``drain``.
FIRST_FORMAT = 1


class Tunnel(Model):
    """A host's tunnel listener, with the keys for one backend."""

    address: str
    port: int
    #: The target keys in hex, by the backend's TCP port.
    keys: dict[str, str] = Field(repr=False)


class PortRoute(Model):
    """How a backend that is a Neutron port is reached."""

    network_id: str
    ip_address: str
    #: The port's, which is the channel's too.
    project_id: str
    #: The hosts to try, the best first.
    tunnels: list[Tunnel] = []


class Listing(Model):
    """What the catalogue says of a channel, besides its settings."""

    name: str
    description: str = ""


class ChannelPlan(ChannelSettings):
    id: str
    revision: int
    #: For a delegated channel, the only addresses that its backends may
    #: resolve to. None means any.
    allowed_cidrs: list[str] | None = None
    #: By Neutron port. A port backend that is not here may not be dialled.
    port_routes: dict[str, PortRoute] = {}
    #: None leaves it out of the catalogue.
    listing: Listing | None = None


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


class Guest(Model):
    """A port that connections may be made into."""

    port_id: str
    ip_address: str
    project_id: str
    instance_id: str | None = None
    #: The MACs that may answer; empty when they are not known.
    macs: list[str] = []


class Published(Model):
    """A channel's backends on a network, which other hosts may dial."""

    channel_id: str
    #: The TCP ports, by Neutron port.
    ports: dict[str, list[int]]


class NetworkPlan(Model):
    # Agents parse it at each pass, and pydantic deep-copies a plain default.
    model_config = ConfigDict(cache_strings="keys")

    id: str
    #: Grows with every change to anything in this plan or its channels.
    revision: int
    #: The network's owner.
    project_id: str | None = None
    anchors: list[str] = Field(default_factory=list)
    #: The network's subnets: the only sources that ``port`` mode admits.
    cidrs: list[str] = Field(default_factory=list)
    callers: list[Caller] = Field(default_factory=list)
    #: The ports that its inbound bindings and ``published`` lead to.
    guests: list[Guest] = Field(default_factory=list)
    published: list[Published] = Field(default_factory=list)
    #: With neither these nor ``published``, the host should serve nothing
    #: here, or the network is gone.
    bindings: list[BindingPlan] = Field(default_factory=list)
    #: The bindings that were closed because the agent cannot read them.
    unreadable: list[UnreadableBinding] = Field(default_factory=list)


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

    # Pydantic's cache of strings would keep 16,000 of the callers' ids.
    model_config = ConfigDict(cache_strings="keys")

    format: int = FORMAT
    networks: list[NetworkPlan] = []
    #: The channels of all the bindings in ``networks``.
    channels: list[ChannelPlan] = []
    #: The networks in ``refresh`` that the inventory really answered for.
    refreshed: list[str] = []
