"""The callers that a binding lately refused for their identity. No I/O."""

from collections.abc import Callable

from channelsvc.relay.api import messages
from channelsvc.relay.worker.admission import policy

#: The most callers remembered; the one refused longest ago makes room.
MAX_CALLERS = 8

#: A source address, and the MAC that it came from.
_Caller = tuple[bytes, bytes | None]


def for_identity(decision: policy.Decision) -> bool:
    """Tell whether a caller is refused because it proves too little.

    A port that is known, and is not on the binding's list, is kept out on
    purpose.
    """
    if decision.refusal == "port_not_allowed":
        return not decision.identity.port_id
    return decision.refusal == "identity_too_weak"


class RefusedCallers(dict[_Caller, float]):
    """When each caller was last refused."""

    __slots__ = ()

    def add(self, source: bytes, mac: bytes | None, now: float) -> None:
        self.pop((source, mac), None)
        self[source, mac] = now
        if len(self) > MAX_CALLERS:
            del self[next(iter(self))]

    def review(
        self,
        evaluate: Callable[[bytes, bytes | None], policy.Decision],
        now: float,
    ) -> None:
        """Forget old refusals, and callers that would now be admitted."""
        for caller, at in list(self.items()):
            old = now - at >= messages.FAILURE_SECONDS
            if old or not for_identity(evaluate(*caller)):
                del self[caller]
