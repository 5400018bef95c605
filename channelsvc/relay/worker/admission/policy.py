"""Looking a caller up, and deciding whether a binding admits it. No I/O."""

import functools
from typing import NamedTuple

from channelsvc.relay.api import messages
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker import addresses


class Identity(NamedTuple):
    """The ids known of a caller besides its network; "" where unknown."""

    project_id: str = ""
    port_id: str = ""
    instance_id: str = ""

    def includes(self, other: "Identity") -> bool:
        """Tell whether this asserts all that another does."""
        pairs = zip(self, other, strict=True)
        return all(theirs in ("", ours) for ours, theirs in pairs)

    def meets(self, require: messages.Requirement) -> bool:
        return require == "network" or bool(getattr(self, require + "_id"))


class _CallerEntry(NamedTuple):
    identity: Identity
    macs: tuple[bytes, ...]
    provisional: bool


class Decision(NamedTuple):
    identity: Identity
    refusal: Reason | None
    #: Why a refresh of the network's callers could still change it.
    uncertainty: str | None


Callers = addresses.PrefixTable

NETWORK_ONLY = Identity()
#: Stands for a MAC that the kernel did not save. It matches no caller's.
MAC_UNAVAILABLE = b""
UNKNOWN = "unknown"
PROVISIONAL = "provisional"


def index_callers(network: messages.Network, holders: bool = False) -> Callers:
    """Build a compact table of a network's callers, by address.

    :param holders: build the table for ``identity: holder``.
    """
    entries = {}
    for caller in sorted(network.callers, key=lambda x: bool(x.holder)):
        if caller.holder and not holders:
            break
        ids = caller.project_id, caller.port_id, caller.instance_id
        flag = PROVISIONAL if caller.provisional else ""
        macs = (addresses.pack_mac(mac).hex() for mac in caller.macs)
        entry = "|".join([*(each or "" for each in ids), flag, *macs])
        entries[caller.prefix] = entry
    return Callers(entries)


# An entry takes 0.7 kB in each worker, and saves only microseconds.
@functools.lru_cache(maxsize=128)
def _expand(entry: str) -> _CallerEntry:
    project_id, port_id, instance_id, provisional, *macs = entry.split("|")
    return _CallerEntry(
        Identity(project_id, port_id, instance_id),
        tuple(map(bytes.fromhex, macs)),
        bool(provisional),
    )


class AdmissionPolicy:
    """One binding's restrictions on who may call."""

    __slots__ = ("_port_ids", "_sources")

    def __init__(self, binding: messages.Binding) -> None:
        self._port_ids = self._sources = None
        if binding.port_ids is not None:
            self._port_ids = frozenset(binding.port_ids)
        if binding.source_cidrs is not None:
            self._sources = addresses.PrefixTable(
                dict.fromkeys(binding.source_cidrs, "allowed")
            )

    def evaluate(
        self,
        callers: Callers,
        require: messages.Requirement,
        address: bytes,
        mac: bytes | None,
    ) -> Decision:
        """Decide on a source address, and on its MAC if there is one."""
        if self._sources is not None and not self._sources.find(address):
            return Decision(NETWORK_ONLY, "source_not_allowed", None)
        entry = callers.find(address)
        known = _expand(entry) if entry else None
        if known is None or (
            mac is not None and known.macs and mac not in known.macs
        ):
            refusal = self._refusal(NETWORK_ONLY, require)
            return Decision(NETWORK_ONLY, refusal, UNKNOWN)
        refusal = self._refusal(known.identity, require)
        waiting = known.provisional and refusal == "identity_too_weak"
        return Decision(
            known.identity, refusal, PROVISIONAL if waiting else None
        )

    def excludes(self, port_id: str, address: bytes) -> Reason | None:
        """Return why an inbound binding does not cover a guest, if so."""
        if self._sources is not None and not self._sources.find(address):
            return "source_not_allowed"
        return self._refusal(Identity(port_id=port_id), "network")

    def _refusal(
        self, identity: Identity, require: messages.Requirement
    ) -> Reason | None:
        allowed = self._port_ids
        if allowed is not None and identity.port_id not in allowed:
            return "port_not_allowed"
        if not identity.meets(require):
            return "identity_too_weak"
        return None


def admission(binding: messages.Binding) -> AdmissionPolicy:
    """Return a binding's policy. Those that restrict nothing share one."""
    if binding.port_ids is None and binding.source_cidrs is None:
        return _UNRESTRICTED
    return AdmissionPolicy(binding)


_UNRESTRICTED = AdmissionPolicy(messages.Binding("", "", ""))


def final_refusal(decision: Decision, refreshed: bool) -> Reason | None:
    """Return why to refuse a caller that can wait no longer, if at all.

    Senders discard their data on a 403, so an uncertain refusal becomes
    ``identity_unknown``, which is a 503.
    """
    confirmed = refreshed and decision.uncertainty == UNKNOWN
    if decision.refusal and decision.uncertainty and not confirmed:
        return "identity_unknown"
    return decision.refusal
