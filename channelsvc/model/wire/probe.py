"""What a host and Neutron are asked for a diagnosis: the wire format."""

from typing import Literal

import pydantic

from channelsvc.model.base import Model


class Attempt(Model):
    """The result of connecting to one address and port of one backend."""

    host: str
    port: int
    #: The channel's ports that lead there.
    dialled: list[int]
    #: The step that failed, if any did.
    failed: Literal["connection", "tls"] | None = None
    detail: str = ""


class Probe(Model):
    """A binding as one host sees it now."""

    #: The relay's and HAProxy's reasons for refusals over a limit, lately.
    #: None when they could not be asked.
    limits_hit: list[str] | None = None
    #: The same, where the guest may have been on another network.
    limits_hit_nearby: list[str] = []
    #: Why its ports lately refused connections that named no binding.
    names_refused: list[str] = []
    #: Why backends have no address, by their ``host``.
    unresolved: dict[str, str] = {}
    resolving: bool = False
    attempts: list[Attempt] = []
    #: The addresses and ports that were too many to try.
    untried: int = 0
    #: The bridge's ``recent_faults``, over the binding's guests.
    rpc_faults: list[str] = []


class SecurityRule(Model):
    """The part of Neutron's rule that decides what a guest may send."""

    model_config = pydantic.ConfigDict(extra="ignore")

    direction: str
    ethertype: str
    protocol: str | None = None
    port_range_min: int | None = None
    port_range_max: int | None = None
    remote_ip_prefix: str | None = None
    remote_group_id: str | None = None
    remote_address_group_id: str | None = None


class GuestSubnet(Model):
    id: str
    cidr: str
    enable_dhcp: bool
    #: Each destination, and its next hop.
    host_routes: dict[str, str] = {}
    #: The addresses of Neutron's own ports on it.
    neutron_addresses: list[str] = []
    #: The other subnets of the network that its routers join it to.
    routed_to: list[str] = []
    #: A router holds its gateway address.
    has_router: bool = False


class GuestPort(Model):
    """A guest's port, with all that decides where it can send."""

    id: str
    project_id: str
    server_id: str | None = None
    enabled: bool
    status: str
    host: str = ""
    on_ovn: bool = False
    vnic_type: str = "normal"
    dhcp_options: dict[str, str] = {}
    subnets: list[GuestSubnet] = []
    port_security: bool = True
    security_groups: list[str] = []
    #: None when Neutron does not show every group to the service.
    rules: list[SecurityRule] | None = None
    stateful: bool = True
