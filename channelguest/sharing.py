"""One link for each address in a process.

A virtio-serial port can be opened only once, yet a service makes one
transport for RPC and another for notifications.
"""

import os
import threading

from channelguest.address import Address
from channelguest.link import Link

_lock = threading.Lock()
_links: dict[Address, tuple[Link, set[object]]] = {}


def acquire(address: Address, user: object) -> Link:
    """Return the link to an address, opening it on first use."""
    with _lock:
        if address not in _links:
            _links[address] = Link(address), set()
        link, users = _links[address]
        users.add(user)
        return link


def release(address: Address, user: object) -> None:
    """Close the link, if nobody else has acquired it."""
    with _lock:
        if address not in _links:
            return
        link, users = _links[address]
        users.discard(user)
        if not users:
            del _links[address]
            link.close()


def _reset_after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    for link, _ in _links.values():
        link.abandon()
    _links.clear()


os.register_at_fork(after_in_child=_reset_after_fork)
