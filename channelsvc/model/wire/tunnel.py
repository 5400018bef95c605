"""How a host's tunnel listener is reached."""

from pydantic import Field

from channelsvc.host import ticket
from channelsvc.model import text
from channelsvc.model.base import Model


class TunnelEndpoint(Model):
    """A host's tunnel listener, as its agent registers it."""

    address: text.Address
    port: text.PortNumber
    #: The host's own key, in hex. It is never sent to another host.
    key: str = Field(pattern="^([0-9a-f]{2}){16,64}$", repr=False)

    def target_key(self, target: ticket.Target) -> bytes:
        """Return the key that opens one target on this host, and no other."""
        return ticket.target_key(bytes.fromhex(self.key), target)
