"""The records by which a relay serves the catalogue to guests.

It is a channel, with a binding on each network, so that its callers are
identified, limited and handed over like any others.
"""

from channelsvc.relay.api import messages

PORT = 9797

CHANNEL = messages.Channel(
    "catalogue",
    "tcp",
    ports=(PORT,),
    require="network",
    limits=messages.Limits(rate_per_guest=50),
    catalogue=True,
)


def binding(network_id: str) -> messages.Binding:
    """Return what opens the catalogue on a network."""
    return messages.Binding(f"catalogue-{network_id}", CHANNEL.id, network_id)
