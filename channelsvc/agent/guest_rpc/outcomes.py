"""How a binding of an rpc channel fares, in words for its users. No I/O."""

from collections.abc import Mapping

from channelsvc.agent.guest_rpc.desired import Entry
from channelsvc.agent.status import SERVING, Outcome, overall, too_old
from channelsvc.bridge import protocol

STARTING = Outcome("waiting", "the guest's queues and link are being set up")


def judge(
    entry: Entry,
    state: protocol.State | None,
    link_troubles: Mapping[str, Outcome],
) -> Outcome:
    """``link_troubles`` has the guests, by key, that lack their link."""
    if entry.fault:
        return Outcome("failed", entry.fault)
    if state is None:
        return Outcome(
            "waiting",
            "no bridge is running on a host; the operator should configure "
            "the channel's bus there and start channelsvc-bridge",
            "bridge_down",
        )
    if not all(map(state.can_enforce, entry.guests)):
        return too_old("bridge", "bridge_too_old")
    bus = state.buses.get(entry.rpc.bus)
    if bus is None:
        return Outcome(
            "failed",
            "the channel's bus is not configured on a host; the operator "
            "should add its [bus:NAME] section",
        )
    if entry.rpc.exchange not in bus.exchanges:
        return Outcome(
            "failed",
            "a host does not allow the channel's exchange; the operator "
            "should add it to the exchanges of its [bus:NAME] section",
        )
    if not bus.connected:
        return Outcome("waiting", "a host cannot reach the channel's bus")
    outcomes = [
        _of_guest(state.guests.get(each.key), link_troubles.get(each.key))
        for each in entry.guests
    ]
    return overall(outcomes)


def _of_guest(
    state: protocol.GuestState | None, link_trouble: Outcome | None
) -> Outcome:
    if state is not None and state.refused:
        return Outcome(
            "failed",
            "the broker refused a guest's queue; the operator should read "
            "the bridge's log and compare its queue settings with the bus's",
        )
    if state is None or not state.queued:
        return STARTING
    return link_trouble or SERVING
