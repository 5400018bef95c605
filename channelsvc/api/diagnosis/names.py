"""What the hops say of a channel that guests must ask for by name."""

from channelsvc.api.diagnosis.facts import Facts
from channelsvc.api.diagnosis.finding import Finding
from channelsvc.model.base import listed
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.relay.api import catalogue

HOSTS_URL = f"http://{LINK_LOCAL_IPV4}:{catalogue.PORT}/hosts"

#: By the relay's ``reasons.Misnamed``.
_REFUSALS = {
    "name_unknown": "asked for a name that no binding has there",
    "name_missing": "gave no name",
    "name_too_slow": "took too long to give a name",
    "name_backlog": "came while too many of the guest's had yet to give one",
}


def advice(facts: Facts) -> str:
    """Say which names guests must use, and how they can resolve them."""
    names = listed(facts.channel.hostnames)
    text = f"guests must ask for it by name, as {names}, resolved to"
    if facts.binding.mode == "port":
        address = listed(facts.addresses) or "the binding's address"
        return f"{text} {address}; the catalogue does not list port mode"
    return (
        f"{text} {LINK_LOCAL_IPV4}; where a host serves the catalogue, "
        f"{HOSTS_URL} has the lines for /etc/hosts"
    )


def refusals(facts: Facts) -> Finding | None:
    """Warn of recent connections to its ports that named no binding."""
    reasons = {x for each in facts.probes.values() for x in each.names_refused}
    if not reasons:
        return None
    words = listed([_REFUSALS.get(x, x) for x in sorted(reasons)], ", or ")
    return Finding(
        "warning",
        "in the last minute, connections to its port were refused that "
        + words,
        f"if they were meant for this channel: {advice(facts)}",
    )
