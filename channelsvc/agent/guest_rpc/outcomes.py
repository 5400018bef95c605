"""Works out the outcome of a binding of an rpc channel. No I/O."""

from collections.abc import Mapping

from channelsvc.agent.guest_rpc.desired import RpcBinding
from channelsvc.agent.status import SERVING, Outcome, overall, too_old
from channelsvc.bridge import protocol
from channelsvc.model.wire.operation import Presence

STARTING = Outcome("waiting", "the guest's queues and link are being set up")


def of_binding(
    rpc_binding: RpcBinding,
    state: protocol.State | None,
    link_faults: Mapping[str, Outcome],
) -> Outcome:
    """``link_faults`` says, by guest's key, why any lacks its link."""
    if rpc_binding.fault:
        return Outcome("failed", rpc_binding.fault)
    if state is None:
        return Outcome(
            "waiting",
            "no bridge is running on a host; the operator should configure "
            "the channel's bus there and start channelsvc-bridge",
            "bridge_down",
        )
    if not all(map(state.can_enforce, rpc_binding.guests)):
        return too_old("bridge", "bridge_too_old")
    bus = state.buses.get(rpc_binding.rpc.bus)
    if bus is None:
        return Outcome(
            "failed",
            "the channel's bus is not configured on a host; the operator "
            "should add its [bus:NAME] section",
        )
    if rpc_binding.rpc.exchange not in bus.exchanges:
        return Outcome(
            "failed",
            "a host does not allow the channel's exchange; the operator "
            "should add it to the exchanges of its [bus:NAME] section",
        )
    if not bus.connected:
        return Outcome("waiting", "a host cannot reach the channel's bus")
    outcomes = [
        _of_guest(state.guests.get(each.key), link_faults.get(each.key))
        for each in rpc_binding.guests
    ]
    return overall(outcomes)


def presence(rpc_binding: RpcBinding, state: protocol.State) -> Presence:
    """Say whether any of a binding's guests has connected to this bridge."""
    known = (state.guests.get(each.key) for each in rpc_binding.guests)
    # A pipe has no session, and the first release reports none.
    if any(each and (each.connected or each.listening) for each in known):
        return "connected"
    return "absent" if rpc_binding.binding.link else "unseen"


def _of_guest(
    state: protocol.GuestState | None, link_fault: Outcome | None
) -> Outcome:
    if state is not None and state.refused:
        return Outcome(
            "failed",
            "the broker refused a guest's queue; the operator should read "
            "the bridge's log and compare its queue settings with the bus's",
        )
    if state is not None and state.awaits_exchange:
        return Outcome(
            "waiting",
            "the channel's exchange is not on the bus; the operator should "
            "start the service that owns it",
        )
    if state is None or not state.queued:
        return STARTING
    return link_fault or SERVING
