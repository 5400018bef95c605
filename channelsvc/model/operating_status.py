"""Whether a binding's traffic gets through, by one host's report."""

from typing import Literal, NamedTuple

from channelsvc.model.intent import kinds
from channelsvc.model.intent.channel import ChannelSettings
from channelsvc.model.wire.operation import Operation, Presence, Reach
from channelsvc.model.wire.report import BindingReport

OperatingStatus = Literal["ONLINE", "DEGRADED", "OFFLINE", "UNKNOWN"]

REFUSING = "guests are being refused because their identity cannot be proved"


class Operating(NamedTuple):
    """A status and its reason: fixed words, so that tenants may see it."""

    status: OperatingStatus
    detail: str = ""

    def without_guests(self) -> "Operating":
        """Return it for a reader who must learn nothing of other guests."""
        return Operating(self.status) if REFUSING in self.detail else self


ALL_DRAINED = Operating("OFFLINE", "every backend is drained")
NO_ANSWER = Operating("OFFLINE", "no backend answers")
NOT_SERVED = Operating("UNKNOWN", "the binding is not being served")
NOT_REPORTED = Operating("UNKNOWN", "the channel agent is not reporting")

_BY_REACH: dict[Reach, Operating] = {
    "all": Operating("ONLINE"),
    "some": Operating("DEGRADED", "some backends do not answer"),
    "none": NO_ANSWER,
    "untried": Operating(
        "UNKNOWN", "no health check or recent traffic has had an answer"
    ),
    "unmeasured": Operating("UNKNOWN", "the data plane cannot be asked"),
}
#: An inbound channel's guests take the place of backends.
_BY_GUESTS: dict[Reach, Operating] = _BY_REACH | {
    "some": Operating("DEGRADED", "some guests do not answer"),
    "none": Operating("OFFLINE", "no guest that was dialled answers"),
    "untried": Operating("UNKNOWN", "no guest has been dialled lately"),
}
_BY_PRESENCE: dict[Presence | None, Operating] = {
    "connected": Operating("ONLINE"),
    "absent": Operating("OFFLINE", "the guest has not connected"),
    "unseen": Operating("UNKNOWN", "no guest has connected"),
    None: Operating("UNKNOWN", "it is not known if a guest has connected"),
}


def of_report(report: BindingReport, channel: ChannelSettings) -> Operating:
    """Return a binding's operating status on the host that reported."""
    if report.state == "waiting":
        return NOT_SERVED
    if report.state == "failed":
        if report.cause == "backends":
            return NO_ANSWER
        return Operating("OFFLINE", "the binding cannot be served")
    reach, refusing, guest = Operation.from_cause(report.cause)
    if channel.direction == "inbound":
        found = _BY_GUESTS[reach or "untried"]
    elif not isinstance(kind := channel.kind, kinds.Proxied):
        # A host serves an rpc binding only while its bridge has the bus.
        found = _BY_PRESENCE[guest]
    elif not channel.undrained_backends:
        found = ALL_DRAINED
    else:
        checked = bool(kind.health_check)
        found = _BY_REACH[reach or _from_health(report, channel, checked)]
    if found.status == "OFFLINE":
        details = [found.detail, REFUSING] if refusing else [found.detail]
        return Operating("OFFLINE", ", and ".join(details))
    details = [found.detail] if found.status == "DEGRADED" else []
    if report.state == "partial" and not details:
        details.append("only part of the binding is served")
    if refusing:
        details.append(REFUSING)
    return Operating("DEGRADED", ", and ".join(details)) if details else found


def _from_health(
    report: BindingReport, channel: ChannelSettings, checked: bool
) -> Reach:
    """Judge by backend health alone, which is all that older hosts report."""
    down = [each for each in report.backends if not each.healthy]
    if not report.backends:
        return "untried"
    if not down:
        # With no check, a backend that nobody has dialled counts as healthy.
        return "all" if checked or report.usage.bytes_to_guests else "untried"
    if len(down) < len(report.backends):
        return "some"
    # So does one guest's failure on one port make it unhealthy for everybody.
    guest_chooses = channel.protocol == "tcp_udp" or (
        len(channel.ports) > 1 and any(each.port is None for each in down)
    )
    by_check = checked and (
        channel.protocol == "http"
        or all(each.detail.startswith("health check") for each in down)
    )
    return "some" if guest_chooses and not by_check else "none"
