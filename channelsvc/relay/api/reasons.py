"""Why a caller was refused or a session ended.

These words are metric labels and appear in access records.
"""

from typing import Literal

#: A limit was reached.
Limit = Literal[
    "guest_limit",
    "network_limit",
    "rate_limit",
    "bandwidth_limit",
    "descriptor_ceiling",
    "flow_ceiling",
    "memory_ceiling",
    "http_ceiling",
    "port_ceiling",
]

#: On a port that is shared by name, a connection named no binding.
Misnamed = Literal[
    "name_unknown", "name_missing", "name_too_slow", "name_backlog"
]

Reason = Literal[
    Limit,
    # Admission. The first three also end a live session.
    "source_not_allowed",
    "identity_too_weak",
    "port_not_allowed",
    "identity_unknown",
    Misnamed,
    # Inbound connections that reach no guest. The first also ends a live one.
    "target_unknown",
    "no_site",
    "guest_refused",
    "guest_silent",
    "guest_unreachable",
    # Datagrams that could not be sent.
    "queue_full",
    "too_large",
    # Endings.
    "finished",
    "idle",
    "guest_reset",
    "backend_reset",
    "caller_reset",
    "backend_unreachable",
    "identity_changed",
    "name_removed",
    "unbound",
    "evicted",
    "internal_error",
]

#: Why the tunnel listener turned a connection away, before any binding had it.
TunnelRefusal = Literal["no_ticket", "bad_ticket", "too_many", "no_worker"]

HttpAction = Literal["ok", "deny", "later", "busy"]


def http_action(refusal: Reason | None) -> HttpAction:
    """Return the word that tells HAProxy to serve, or to send 403 or 503."""
    match refusal:
        case None:
            return "ok"
        case "source_not_allowed" | "identity_too_weak" | "port_not_allowed":
            return "deny"
        case "identity_unknown":
            return "later"
    return "busy"
