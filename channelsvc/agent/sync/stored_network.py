"""One network's plan, held as compressed JSON.

As objects it would be several times the size, and it is read only when the
network changes. The JSON is that of the saved plan, so saving encodes nothing.
"""

import dataclasses
from typing import Self
import zlib

import pydantic

from channelsvc.model.observed.identity import Caller
from channelsvc.model.wire.plan import NetworkPlan
from channelsvc.rpc import serialization

#: Reads and writes ``StoredNetwork.callers``.
CALLERS = pydantic.TypeAdapter(list[Caller], config={"cache_strings": "keys"})
#: Begins a last anchor that stands for ``project_id``. Release 0.1.0 would
#: close a network that had one, but passes over an anchor that no host has.
OWNER = "owner:"

# No header and a small window, which makes setting up several times quicker.
_WINDOW = -12
# How a holder's entry is written.
_HOLDER = b'"holder":true'


def pack(text: bytes) -> bytes:
    """Compress a record. The same one always gives the same bytes."""
    packer = zlib.compressobj(2, wbits=_WINDOW, memLevel=5)
    return packer.compress(text) + packer.flush()


def unpack(packed: bytes) -> bytes:
    return zlib.decompress(packed, _WINDOW)


@dataclasses.dataclass(frozen=True, slots=True)
class StoredNetwork:
    """Each use of ``plan`` or ``callers`` unpacks it again."""

    revision: int
    #: Whether anything is served at its link-local sites.
    uses_sites: bool
    #: How many callers are holders' entries.
    holders: int
    packed_plan: bytes
    #: The agent only compares them and passes them on.
    packed_callers: bytes

    @classmethod
    def of(cls, plan: NetworkPlan, callers: bytes | None = None) -> Self:
        """:param callers: as JSON, in place of the plan's."""
        if callers is None:
            callers = CALLERS.dump_json(plan.callers, exclude_defaults=True)
        owner = [OWNER + plan.project_id] if plan.project_id else []
        bare = plan.model_copy(
            update={
                "callers": [],
                "project_id": None,
                "anchors": plan.anchors + owner,
            }
        )
        return cls(
            plan.revision,
            bool(plan.published)
            or any(each.mode == "link_local" for each in plan.bindings),
            callers.count(_HOLDER),
            pack(serialization.dump(bare).encode()),
            pack(callers),
        )

    @property
    def plan(self) -> NetworkPlan:
        """Its plan, without the callers."""
        plan = NetworkPlan.model_validate_json(unpack(self.packed_plan))
        if plan.anchors and plan.anchors[-1].startswith(OWNER):
            owner = plan.anchors.pop().removeprefix(OWNER)
            return plan.model_copy(update={"project_id": owner})
        return plan

    @property
    def callers(self) -> bytes:
        """Its callers, as JSON."""
        return unpack(self.packed_callers)
