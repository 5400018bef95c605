"""What the bridge has lately refused of guests' calls and casts."""

from channelsvc.api.diagnosis.facts import Facts
from channelsvc.api.diagnosis.finding import Finding

_UNLISTED = (
    "a guest sent to a topic or method that the channel does not list",
    "the guest's log names it; the channel's owner can allow it with "
    "--rpc-guest-call or --rpc-guest-cast",
)
#: The words and the remedy for each of the bridge's ``REPORTED_FAULTS``.
_FAULTS = {
    "topic_from_guest": _UNLISTED,
    "method_from_guest": _UNLISTED,
    "pinned_argument": (
        "a guest's message lacked an argument that the channel pins",
        "the guest's log names it; the channel's owner should check --rpc-pin",
    ),
    "unanswered": (
        "a guest's call got no answer in time",
        "an admin should check that an RPC server reads the topic on the "
        "channel's bus and exchange",
    ),
    "answer_too_large": (
        "the answer to a guest's call was too large",
        "an admin must raise the host's [bridge] max_answer_bytes",
    ),
    "too_many_calls": (
        "a guest had to hold back calls",
        "an admin can raise the host's [bridge] calls_per_guest",
    ),
}


def faults(facts: Facts) -> Finding | None:
    """Return the bridge's part of the ``limits`` hop, if it has a fault."""
    reasons = {x for probe in facts.probes.values() for x in probe.rpc_faults}
    found = dict(told for name, told in _FAULTS.items() if name in reasons)
    if not found:
        return None
    return Finding(
        "warning" if reasons == {"too_many_calls"} else "failed",
        f"in the last minute, {', and '.join(found)}",
        "; ".join(found.values()),
    )
