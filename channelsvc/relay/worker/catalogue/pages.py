"""The catalogue's pages, as one caller may see them. No I/O."""

from collections.abc import Callable
import json
import socket
from typing import NamedTuple

from channelsvc.relay.api import messages
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.runtime import ActiveBinding
from channelsvc.relay.worker.session import Session

# An IPv6 link-local address needs a zone, which /etc/hosts cannot hold.
_HOSTS_ADDRESS = "169.254.169.254"


class NotKnownYet(Exception):
    """A channel may admit the caller once more is known of it."""


class Page(NamedTuple):
    content_type: str
    text: str


class _Entry(NamedTuple):
    listing: messages.Listing
    #: The ports and transports that are being listened on.
    openings: list[tuple[int, str]]


def channels(caller: Session) -> Page:
    """Return the channels that admit a caller, as JSON."""
    dialled = caller.destination
    host = f"[{dialled}]" if ":" in dialled else dialled
    listed = [
        {
            "name": listing.name,
            "description": listing.description,
            "protocol": listing.protocol,
            "hostnames": listing.hostnames,
            "endpoints": [
                f"{listing.scheme}://{host}:{port}/"
                if listing.scheme
                else f"{transport}://{host}:{port}"
                for port, transport in openings
            ],
        }
        for listing, openings in _entries(caller)
    ]
    return Page("application/json", json.dumps({"channels": listed}) + "\n")


def hosts(caller: Session) -> Page:
    """Return those channels' host names, as lines for ``/etc/hosts``."""
    names = {x for each in _entries(caller) for x in each.listing.hostnames}
    lines = (f"{_HOSTS_ADDRESS} {name}\n" for name in sorted(names))
    return Page("text/plain", "".join(lines))


BY_PATH: dict[bytes, Callable[[Session], Page]] = {
    b"/channels": channels,
    b"/hosts": hosts,
}


def _entries(caller: Session) -> list[_Entry]:
    """Return what admits a caller, on the address that it dialled.

    :raises NotKnownYet: since a guest takes the list as final.
    """
    openings: dict[ActiveBinding, set[tuple[int, str]]] = {}
    for each in caller.binding.network.listeners:
        if each.address == caller.destination:
            is_tcp = each.socket.type == socket.SOCK_STREAM
            opening = each.port, "tcp" if is_tcp else "udp"
            openings.setdefault(each.binding, set()).add(opening)
    entries = [
        _Entry(listing, sorted(found))
        for binding, found in openings.items()
        if (listing := binding.channel.settings.listing)
        and _admits(binding, caller)
    ]
    return sorted(entries, key=lambda x: (x.listing.name, x.openings))


def _admits(binding: ActiveBinding, caller: Session) -> bool:
    require = binding.channel.settings.require
    decision = binding.admission.evaluate(
        binding.callers, require, caller.source, caller.mac
    )
    known = caller.refreshed or _is_known(caller)
    if policy.final_refusal(decision, known) == "identity_unknown":
        raise NotKnownYet
    return decision.refusal is None


def _is_known(caller: Session) -> bool:
    """Tell whether the network has the caller's address and MAC.

    It has then waited for no refresh, and never will. A holder channel may
    still find it unknown, as when it has the address through an address pair.
    """
    own = caller.binding
    decision = own.admission.evaluate(
        own.callers, "network", caller.source, caller.mac
    )
    return decision.uncertainty is None
