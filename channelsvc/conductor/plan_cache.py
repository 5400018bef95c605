"""Networks' plans, kept briefly for the other hosts that will ask for them.

When a fleet starts, each network is asked for by all of its hosts. A revision
stands for one content, so an entry is right whenever its revision is current.
It holds no secret: those are in the channels, which are read for each answer.
"""

from collections.abc import Callable, Mapping
import sys
import threading
import time
from typing import NamedTuple, Self
import zlib

import pydantic_core

from channelsvc.db.plans import Fields
from channelsvc.model.observed import metadata_port

#: Seconds after which all entries are dropped.
LIFETIME = 120.0
#: Nothing is added beyond this. A network with ten guests takes about 2 kB.
MAX_BYTES = 64 * 2**20

# No header and a small window, which makes setting up several times quicker.
_WINDOW = -12
_ENTRY_BYTES, _ANCHOR_BYTES = 400, 100


class Entry(NamedTuple):
    """One network's plan, for any host."""

    network_id: str
    revision: int
    channel_ids: tuple[str, ...]
    #: The anchors that every host is sent, and those that each name a host.
    anchors: tuple[str, ...]
    host_anchors: tuple[str, ...]
    #: The other fields, as compressed JSON.
    packed: bytes

    @classmethod
    def of(cls, plan: Fields) -> Self:
        """:param plan: with the anchors of all hosts."""
        rest, prefix = dict(plan), metadata_port.HOST_PREFIX
        anchors = rest.pop("anchors", [])
        bindings = plan.get("bindings", [])
        packer = zlib.compressobj(1, wbits=_WINDOW, memLevel=5)
        return cls(
            plan["id"],
            plan["revision"],
            tuple(sys.intern(each["channel_id"]) for each in bindings),
            tuple(x for x in anchors if not x.startswith(prefix)),
            tuple(sys.intern(x) for x in anchors if x.startswith(prefix)),
            packer.compress(pydantic_core.to_json(rest)) + packer.flush(),
        )

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        pointers = 8 * (len(self.channel_ids) + len(self.host_anchors))
        anchors = _ANCHOR_BYTES * len(self.anchors)
        return _ENTRY_BYTES + pointers + anchors + len(self.packed)

    def for_host(self, host: str) -> bytes:
        """Return the wire form of a host's ``NetworkPlan``."""
        text, anchors = zlib.decompress(self.packed, _WINDOW), self.anchors
        own = metadata_port.host_anchor(host, self.network_id)
        if own in self.host_anchors:
            anchors += (own,)
        if not anchors:
            return text
        listed = pydantic_core.to_json(sorted(anchors))
        return b'{"anchors":%b,%b' % (listed, text[1:])


class PlanCache:
    """Thread-safe."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._entries: dict[tuple[str, int], Entry] = {}
        self._bytes, self._expires_at = 0, 0.0

    def find(self, wanted: Mapping[str, int], plan_format: int) -> list[Entry]:
        """Return the entries that are of these revisions, by network."""
        with self._lock:
            found = [self._entries.get((x, plan_format)) for x in wanted]
        return [x for x in found if x and x.revision == wanted[x.network_id]]

    def add(self, entry: Entry, plan_format: int) -> None:
        key = entry.network_id, plan_format
        with self._lock:
            if not self._entries:
                self._expires_at = self._clock() + LIFETIME
            if old := self._entries.pop(key, None):
                self._bytes -= old.size
            if self._bytes + entry.size <= MAX_BYTES:
                self._entries[key] = entry
                self._bytes += entry.size

    def expire(self) -> None:
        """Drop all entries if it is time. Call this at each request."""
        with self._lock:
            if self._clock() >= self._expires_at:
                self._entries, self._bytes = {}, 0
