"""Identifying a guest by its source address and MAC."""

import functools

from channelsvc.relay.worker.admission import policy, refused_callers
from channelsvc.relay.worker.session import Session

#: An update replaces a policy or a table and never changes one, so no entry
#: can be stale. Clearing it only lets go of those that were replaced.
recent_decisions = functools.lru_cache(256)(policy.AdmissionPolicy.evaluate)


def identify(session: Session) -> None:
    """Decide on a new session, or have it wait for a refresh."""
    binding = session.binding
    decision = recent_decisions(
        binding.admission,
        binding.callers,
        binding.channel.settings.require,
        session.source,
        session.mac,
    )
    if decision.uncertainty:
        guest = binding.network.guest(decision.identity)
        if session.hold_if_room(guest):
            return
    if decision.refusal:
        _decide(session, decision, refreshed=False)
    else:
        session.admit(decision.identity, None)


def release(session: Session, refreshed: bool) -> None:
    """Decide on a session that has waited."""
    if refreshed and session.mac == policy.MAC_UNAVAILABLE:
        if session.binding.channel.settings.identity == "holder":
            _release_without_mac(session)
            return
        session.mac = None  # The address's owner is known to be current.
    _decide(session, _evaluate(session, session.mac), refreshed)


def _release_without_mac(session: Session) -> None:
    """Name a holder channel's caller only as a strict channel would.

    Nothing but its MAC tells a holder from a neighbour. The MAC stays
    unavailable, so that no later review names the holder either.
    """
    binding = session.binding
    require = binding.channel.settings.require
    proved = binding.admission.evaluate(
        binding.network.callers, require, session.source, None
    )
    if proved.refusal:
        # The holder itself may have met a SYN cookie, and should try again.
        proved = _evaluate(session, session.mac)
    _decide(session, proved, refreshed=False)


def review(session: Session) -> None:
    """Evaluate a session again after an update, and revoke it if need be."""
    decision = _evaluate(session, session.mac)
    if session.stage == "pending" and not decision.uncertainty:
        _decide(session, decision, refreshed=False)
    elif session.stage == "admitted":
        if decision.identity != session.identity:
            # A port that only changed its MAC is the same caller.
            by_address = _evaluate(session, None)
            if by_address.identity == session.identity:
                decision = by_address
        if decision.refusal == "source_not_allowed":
            session.close(decision.refusal)
        elif decision.identity != session.identity:
            _review_change(session, decision)
        elif decision.refusal:
            session.close(decision.refusal)


def _review_change(session: Session, decision: policy.Decision) -> None:
    """Keep a session whose backend believes nothing that is now in doubt."""
    before, now = session.identity, decision.identity
    if decision.refusal or decision.uncertainty == policy.UNKNOWN:
        keep = False
    elif now.includes(before):
        session.refine(now)
        keep = session.identity.meets(session.binding.channel.settings.require)
    else:
        # Less is known of the address, or else it has changed hands.
        keep = before.includes(now) and not session.identity_told
    if not keep:
        session.close("identity_changed")


def _evaluate(session: Session, mac: bytes | None) -> policy.Decision:
    binding = session.binding
    require = binding.channel.settings.require
    return binding.admission.evaluate(
        binding.callers, require, session.source, mac
    )


def _decide(
    session: Session, decision: policy.Decision, refreshed: bool
) -> None:
    if decision.refusal and refused_callers.for_identity(decision):
        session.binding.note_refused(session.source, session.mac)
    session.refreshed = refreshed
    session.admit(decision.identity, policy.final_refusal(decision, refreshed))
