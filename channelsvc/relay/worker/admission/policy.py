"""Who is calling, and whether they may. No I/O."""

import functools
from typing import NamedTuple

from channelsvc.relay.api import messages
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker import addresses


class Identity(NamedTuple):
    """What is asserted beyond the network; empty when it cannot be."""

    project_id: str = ""
    port_id: str = ""
    instance_id: str = ""


class Known(NamedTuple):
    """One entry of a network's callers."""

    identity: Identity
    macs: tuple[bytes, ...]
    provisional: bool


class Judgement(NamedTuple):
    identity: Identity
    refusal: Reason | None
    #: Why news from the inventory could still change it.
    doubt: str | None


Callers = addresses.PrefixTable[str]

NETWORK_ONLY = Identity()
#: In place of a MAC, and equal to none.
LOST_WITNESS = b""
UNKNOWN = "unknown"
PROVISIONAL = "provisional"


def index(network: messages.Network) -> Callers:
    """Make a network's callers quick to look up, and small."""
    shared: dict[str, str] = {}
    entries = {}
    for caller in network.callers:
        # One string takes a quarter of the memory of a ``Known``.
        entry = "|".join(
            (
                caller.project_id or "",
                caller.port_id or "",
                caller.instance_id or "",
                "provisional" if caller.provisional else "",
                *(addresses.pack_mac(mac).hex() for mac in caller.macs),
            )
        )
        entries[caller.prefix] = shared.setdefault(entry, entry)
    return Callers(entries)


@functools.lru_cache(maxsize=1024)
def _expand(entry: str) -> Known:
    project_id, port_id, instance_id, provisional, *macs = entry.split("|")
    return Known(
        Identity(project_id, port_id, instance_id),
        tuple(map(bytes.fromhex, macs)),
        bool(provisional),
    )


class Gate:
    """The conditions that one binding sets."""

    __slots__ = ("_port_ids", "_sources")

    def __init__(self, binding: messages.Binding) -> None:
        self._port_ids = self._sources = None
        if binding.port_ids is not None:
            self._port_ids = frozenset(binding.port_ids)
        if binding.source_cidrs is not None:
            self._sources = addresses.PrefixTable(
                dict.fromkeys(binding.source_cidrs, True)
            )

    def judge(
        self,
        callers: Callers,
        require: messages.Requirement,
        address: bytes,
        mac: bytes | None,
    ) -> Judgement:
        """Judge a source address. ``mac`` is its witness, if there is one."""
        if self._sources is not None and not self._sources.find(address):
            return Judgement(NETWORK_ONLY, "source_not_allowed", None)
        entry = callers.find(address)
        known = _expand(entry) if entry else None
        if known is None or (
            mac is not None and known.macs and mac not in known.macs
        ):
            refusal = self._refusal(NETWORK_ONLY, require)
            return Judgement(NETWORK_ONLY, refusal, UNKNOWN)
        refusal = self._refusal(known.identity, require)
        waiting = known.provisional and refusal == "identity_too_weak"
        return Judgement(
            known.identity, refusal, PROVISIONAL if waiting else None
        )

    def _refusal(
        self, identity: Identity, require: messages.Requirement
    ) -> Reason | None:
        allowed = self._port_ids
        if allowed is not None and identity.port_id not in allowed:
            return "port_not_allowed"
        if require != "network" and not getattr(identity, require + "_id"):
            return "identity_too_weak"
        return None


def final_refusal(judgement: Judgement, fresh: bool) -> Reason | None:
    """Decide when waiting is over; ``fresh`` if news came in the meantime.

    Senders discard their data on a 403, so a doubt must end in a 503.
    """
    settled = judgement.doubt is None or (fresh and judgement.doubt == UNKNOWN)
    if judgement.refusal and not settled:
        return "identity_unknown"
    return judgement.refusal
