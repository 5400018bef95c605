"""Translated labels for the API's protocols, statuses and other keywords."""

from collections.abc import Mapping

from django.utils.translation import gettext_lazy as _

PROTOCOLS = {
    "http": _("HTTP"),
    "tls": _("TLS, Passed Through"),
    "tcp": _("TCP"),
    "udp": _("UDP"),
    "tcp_udp": _("TCP and UDP"),
    "rpc": _("Guest RPC"),
}
#: The panels offer an inbound channel as one more protocol.
INBOUND = "inbound"
KINDS = PROTOCOLS | {INBOUND: _("Inbound TCP")}
CALLERS = {
    "owner": _("Members of the channel's project"),
    "guest_project": _("Members of each guest's own project"),
}
VISIBILITIES = {
    "private": _("Private"),
    "shared": _("Shared"),
    "public": _("Public"),
}
APPROVALS = {"auto": _("Automatic"), "manual": _("Manual")}
DECISIONS = {
    "pending": _("Pending approval"),
    "approved": _("Approved"),
    "rejected": _("Rejected"),
}
MODES = {
    "link_local": _("The link-local address"),
    "port": _("A port on the network"),
}
STATUSES = {
    "ACTIVE": _("Active"),
    "BUILD": _("Building"),
    "DEGRADED": _("Degraded"),
    "DISABLED": _("Disabled"),
    "ERROR": _("Error"),
    "IDLE": _("Idle"),
    "PENDING_APPROVAL": _("Pending approval"),
    "REJECTED": _("Rejected"),
}
OPERATING_STATUSES = {
    "ONLINE": _("Online"),
    "DEGRADED": _("Degraded"),
    "OFFLINE": _("Offline"),
    "UNKNOWN": _("Unknown"),
}
HOPS = {
    "sharing": _("Sharing"),
    "approval": _("Approval"),
    "binding": _("Binding"),
    "agent": _("Agent"),
    "site": _("Site"),
    "listener": _("Listener"),
    "route": _("Route"),
    "security_group": _("Security group"),
    "identity": _("Identity"),
    "limits": _("Limits"),
    "backend_name": _("Backend name"),
    "backend_connection": _("Backend connection"),
    "backend_tls": _("Backend TLS"),
}
RESULTS = {
    "passed": _("Passed"),
    "warning": _("Warning"),
    "failed": _("Failed"),
    "unchecked": _("Not checked"),
    "not_applicable": _("Does not apply"),
}


def label(labels: Mapping[str, str], keyword: str) -> str:
    """Return a keyword's label, or the keyword if a newer service added it."""
    return str(labels.get(keyword, keyword))


def who_may_call(callers: str) -> str:
    return str(_("Callers: %s") % label(CALLERS, callers))
