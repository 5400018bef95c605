"""The client of the channel API."""

import socket
from typing import TYPE_CHECKING, Self

from keystoneauth1.session import Session

from channelclient import caller, collection, errors, proxy, transport
from channelclient.administration import Agents, Quotas, Rules
from channelclient.batches import Batches
from channelclient.bindings import Bindings
from channelclient.channels import Channels, ServerPorts
from channelclient.networks import Networks, OptOuts
from channelclient.presets import Presets
from channelclient.resources import Caller, Version
from channelclient.usage import UsageRecords

if TYPE_CHECKING:
    from openstack.config.cloud_region import CloudRegion


class Client:
    """Talks to the channel service through a keystoneauth session.

    :param endpoint: the service's URL, in place of the catalogue's.
    :param api_version: the microversion to ask for. By default, the newest
        that both this client and the service know.
    :param global_request_id: ties the service's logs to the caller's.
    """

    def __init__(
        self,
        session: Session,
        *,
        endpoint: str | None = None,
        interface: str | list[str] = "public",
        region_name: str | None = None,
        api_version: str | None = None,
        global_request_id: str | None = None,
    ) -> None:
        self._api = api = transport.Transport(
            session,
            endpoint=endpoint,
            interface=interface,
            region_name=region_name,
            api_version=api_version,
            global_request_id=global_request_id,
        )
        self.channels = Channels(api)
        self.bindings = Bindings(api)
        self.networks = Networks(api)
        self.rules = Rules(api)
        self.opt_outs = OptOuts(api)
        self.quotas = Quotas(api)
        self.usage = UsageRecords(api)
        self.agents = Agents(api)
        self.batches = Batches(api)
        self.presets = Presets(api)

    def server_ports(self, server_id: str) -> ServerPorts:
        """Return those of a server's ports that can be a backend."""
        return ServerPorts(self._api, "servers", server_id)

    def version(self) -> Version:
        """Return the range of microversions that the service has."""
        reply = self._api.request("GET", "")
        return collection.parse(Version, reply.body.get("version"))

    def caller(self) -> Caller:
        """Return the token's project, and whether it is an admin's."""
        if known := caller.get(self._api):
            return known
        raise errors.ChannelError("This needs microversion 1.2 of the service")

    def proxy_url(self) -> str:
        """Return the URL of the proxy through which guests are dialled."""
        if url := self.version().proxy_url:
            return url
        raise errors.Unreachable(
            "The service names no proxy: that needs microversion 1.1"
        )

    def connect(
        self,
        target: str,
        port: int,
        *,
        channel_id: str | None = None,
        proxy_url: str | None = None,
    ) -> socket.socket:
        """Return a socket to a guest's TCP port, through an inbound channel.

        :param target: an instance id, a Neutron port id, or an address that
            only one of the caller's targets has.
        :param channel_id: the channel to use, where several lead there.
        :param proxy_url: by default, the API is asked for it.
        :raises errors.ApiError: with the proxy's status, if it refuses.
        """
        url = proxy_url or self.proxy_url()
        return proxy.connect(self._api.session, url, target, port, channel_id)

    @classmethod
    def from_cloud(
        cls, cloud: str | None = None, region_name: str | None = None
    ) -> Self:
        """Use a cloud of clouds.yaml, or else the ``OS_*`` variables."""
        # Slow to import, and callers that have a session do without it.
        from openstack import config

        clouds = config.OpenStackConfig()
        return cls.from_region(clouds.get_one(cloud, region_name=region_name))

    @classmethod
    def from_region(cls, region: "CloudRegion") -> Self:
        """Use the settings of an openstacksdk ``Connection.config``."""
        service = transport.SERVICE_TYPE
        version = region.get_api_version(service) or ""
        return cls(
            region.get_session(),
            endpoint=region.get_endpoint(service),
            interface=region.get_interface(service) or "public",
            region_name=region.get_region_name(service) or None,
            api_version=version if "." in version else None,
        )
