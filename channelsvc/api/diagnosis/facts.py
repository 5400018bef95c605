"""The facts of one diagnosis, and the commands that remedies offer."""

from collections.abc import Sequence
import dataclasses
import shlex

from channelsvc.model.base import listed
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, Binding, Mode
from channelsvc.model.intent.channel import Channel
from channelsvc.model.observed.network import Network
from channelsvc.model.observed.traits import Traits
from channelsvc.model.operating_status import NOT_SERVED, Operating
from channelsvc.model.status import HostState
from channelsvc.model.wire.probe import GuestPort, Probe


@dataclasses.dataclass
class PortBackend:
    """What is known of a backend that is a Neutron port."""

    port_id: str
    #: Those of its TCP ports that the channel leads to.
    ports: list[int]
    #: None unless a guest of the channel's project is using it.
    network_id: str | None = None
    #: The address that its connections come from.
    source: str = LINK_LOCAL_IPV4
    takes_tunnels: bool = False
    #: Neutron's answer, if it was asked.
    guest: GuestPort | None = None

    @property
    def exists(self) -> bool:
        return self.network_id is not None


@dataclasses.dataclass
class Facts:
    """What is known of a binding. Show only what ``sees_*`` allows."""

    binding: Binding
    channel: Channel
    sees_backends: bool
    sees_hosts: bool
    sees_network: bool
    #: The hosts that should serve the binding.
    host_states: list[HostState]
    #: Why none could, whatever they report.
    conductor_fault: str
    #: The addresses that guests dial.
    addresses: list[str]
    #: Someone deleted the binding's Neutron port.
    port_lost: bool = False
    #: Why the copy of the network is out of date, if it is.
    stale: str = ""
    #: Conductors run, and none of them can poll Neutron.
    polls_fail: bool = False
    operating: Operating = NOT_SERVED
    port_id: str | None = None
    server_id: str | None = None
    network: Network | None = None
    guest: GuestPort | None = None
    #: Why Neutron was not asked about the guest, or did not answer.
    guest_unread: str = ""
    #: Whether the guest's security groups are the caller's to see.
    sees_guest: bool = False
    #: The caller's project, if it asks about its own guest on another
    #: project's network. It must then learn nothing of the other guests.
    visitor: str | None = None
    #: The caller's microversion can change a binding's mode.
    can_switch: bool = False
    #: By host.
    probes: dict[str, Probe] = dataclasses.field(default_factory=dict)
    #: Why the other hosts gave none, by host.
    unprobed: dict[str, str] = dataclasses.field(default_factory=dict)
    #: Those of the hosts that have a tunnel listener.
    tunnel_hosts: set[str] = dataclasses.field(default_factory=set)
    port_backends: list[PortBackend] = dataclasses.field(default_factory=list)
    #: The quota of the channel's project lets it use them.
    port_backends_allowed: bool = True

    @property
    def served(self) -> bool:
        return self.binding.admitted and self.channel.served

    @property
    def names_guest(self) -> bool:
        return bool(self.port_id or self.server_id)

    @property
    def guest_project_id(self) -> str | None:
        return self.guest.project_id if self.guest else self.visitor

    @property
    def traits(self) -> Traits:
        """The network's traits; all defaults if the caller may not see it."""
        anchors = self.network.anchors if self.network else ()
        return Traits.from_anchors(anchors)

    def where(self, hosts: Sequence[str]) -> str:
        """Name some hosts, or count them for those who may not see them."""
        if self.sees_hosts:
            return listed(sorted(hosts))
        return f"{len(hosts)} hosts" if len(hosts) > 1 else "1 host"

    def edit_channel(self, *options: str) -> str:
        return openstack("channel set", self.channel.id, *options)

    def switch(self, mode: Mode) -> str:
        """Return the command that puts the binding in the other mode."""
        if self.can_switch:
            return openstack(
                "channel binding set", self.binding.id, "--mode", mode
            )
        return (
            self.rebind("--mode", "port") if mode == "port" else self.rebind()
        )

    def rebind(self, *options: str) -> str:
        """Return the commands that bind again, admitting the same ports."""
        pair = self.channel.id, self.binding.scope_id
        ports = [f"--port={each}" for each in self.binding.port_ids]
        return (
            f"{openstack('channel unbind', *pair)} && "
            f"{openstack('channel bind', *pair, *options, *ports)}"
        )


def openstack(verb: str, *arguments: str) -> str:
    """Return a command line. Give it ids, since names are not unique."""
    return f"openstack {verb} {shlex.join(arguments)}".rstrip()
