"""What a host tells the conductors about itself."""

from typing import Annotated, Literal

from pydantic import Field

from channelsvc.model.base import Model

#: Among a host's anchors, it lets conductors store its reports in a form that
#: release 0.1.0 cannot read. Agents are upgraded last, so no such API is left.
SUMMARY_ANCHOR = "takes-summaries"
#: With a network's id, the anchor of a host that keeps its plan and has no
#: site there. It must still get hints, since the site may come back.
KEPT_PREFIX = "keeps:"
#: Conductors give it to an older agent that loses an anchor, since that agent
#: does not say which plans it keeps.
KEEPS_ANY_ANCHOR = KEPT_PREFIX + "*"
#: With fewer bindings than this, a summary would save few rows.
SUMMARISED_FROM = 50
#: The most anchors that a ``Check`` may name.
MAX_CHECKED_ANCHORS = 64

#: A host or anchor that every database takes, so that it can share a statement
#: with other hosts'.
Name = Annotated[str, Field(max_length=300, pattern=r"^[^\x00]+$")]


class Usage(Model):
    """A binding's traffic on one host since its relay started."""

    active_connections: int = 0
    connections: int = 0
    refused: int = 0
    bytes_from_guests: int = 0
    bytes_to_guests: int = 0


class BackendHealth(Model):
    host: str
    port: int | None = None
    healthy: bool
    detail: str = ""


class BindingReport(Model):
    """One binding's status on one host."""

    id: str
    #: The revisions of the binding and its channel that were applied.
    revision: int
    channel_revision: int
    #: ``waiting`` is for a site that Neutron is still setting up.
    state: Literal["serving", "waiting", "partial", "failed"]
    #: The cause, for the binding's users: it names no host and no backend.
    detail: str = ""
    #: A ``causes.Cause``, an ``operation.Operation``, or a code that only a
    #: later release knows.
    cause: str = ""
    #: The addresses that it listens on.
    addresses: list[str] = []
    usage: Usage = Usage()
    backends: list[BackendHealth] = []


class Report(Model):
    """A heartbeat, with all of a host's state or what has changed."""

    host: str
    version: str
    #: Seconds until the next one, or a cast heartbeat, at the latest.
    interval: int
    gateway: bool = False
    #: When true, what the report leaves out is gone from the host.
    full: bool = False
    anchors: list[str] = []
    lost_anchors: list[str] = []
    bindings: list[BindingReport] = []
    dropped_bindings: list[str] = []


class Receipt(Model):
    """A conductor's answer to a report."""

    #: The conductors have missed something: send a full report at once.
    send_full: bool = False
    #: Seconds between reports that the number of hosts calls for.
    least_interval: int = 0
    #: The host may cast heartbeats in between, and so keep its own interval.
    takes_heartbeats: bool = False
    #: They have missed something, but will ask for it at a later report.
    behind: bool = False


class Check(Model):
    """A heartbeat that asks whether a host has anything to send or fetch."""

    host: Name
    #: The number of its last report.
    sequence: int
    #: The anchors that it asks for plans by, but does not report.
    anchors: list[Name] = Field([], max_length=MAX_CHECKED_ANCHORS)
