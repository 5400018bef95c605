"""Sending counters in pages.

Coding a message takes several times its size in objects, and an interpreter
keeps the memory of its peak. The usage of a thousand busy networks in one
message would so cost each process more than the networks themselves do.
"""

from collections.abc import Callable, Iterable
import itertools

from channelsvc.host import framing
from channelsvc.relay.api import messages

#: Bindings in one page.
SIZE = 50

Reducer = Callable[[dict[str, messages.Usage]], dict[str, messages.Usage]]


def send(
    peer: framing.FramedSocket, usage: Iterable[tuple[str, messages.Usage]]
) -> dict[str, messages.Usage]:
    """Send the full pages, and return the rest for ``Counters.bindings``."""
    remaining = iter(usage)
    while len(page := dict(itertools.islice(remaining, SIZE))) == SIZE:
        peer.send(messages.UsagePage(page))
    return page


def ask(
    peer: framing.FramedSocket,
    since: float | None,
    on_page: Callable[[dict[str, messages.Usage]], object],
) -> messages.Counters:
    """Return counters, having given all their ``bindings`` to ``on_page``."""
    peer.send(messages.GetCounters(since, paged=True))
    while True:
        reply, unwanted = peer.receive(
            messages.UsagePage, messages.Counters, framing.RefusalReply
        )
        framing.close_all(unwanted)
        if isinstance(reply, framing.RefusalReply):
            raise framing.Rejected(reply.reason)
        assert isinstance(reply, messages.UsagePage | messages.Counters)
        on_page(reply.bindings)
        if isinstance(reply, messages.Counters):
            reply.bindings.clear()
            return reply
