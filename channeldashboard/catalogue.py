"""The columns of a channel that both panels show."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.resources import Channel
from channeldashboard import columns, fields, labels, paging

#: How many ports, or ranges of them, a row shows unfolded.
_PORTS = 6


def service(protocol: str, ports: list[int], direction: str | None) -> str:
    """Say what is dialled, as in "TCP 27000, 27001"."""
    kind = labels.INBOUND if direction == "inbound" else protocol
    name = labels.label(labels.KINDS, kind)
    return f"{name} {fields.port_ranges(ports)}".strip()


def _service(channel: Channel) -> Any:
    text = service(channel.protocol, channel.ports, channel.direction)
    parts = text.split(", ")
    first = [", ".join(parts[:_PORTS])]
    if channel.direction == "inbound":
        first.append(labels.who_may_call(channel.callers))
    first += channel.hostnames[:1]
    rest = [*channel.hostnames[1:], *parts[_PORTS:]]
    return columns.folded([*first, *rest], len(first))


class ChannelTable(paging.PagedTable):
    title = tables.Column("name", verbose_name=_("Name"))
    description = tables.Column("description", verbose_name=_("Description"))
    service = tables.Column(_service, verbose_name=_("Protocol and Ports"))
    approval = columns.labelled("approval", _("Approval"), labels.APPROVALS)
