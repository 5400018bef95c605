"""The columns of a channel that both panels show."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.resources import Channel
from channeldashboard import columns, fields, labels, paging

#: How many ports, or ranges of them, a row shows unfolded.
_PORTS = 6


def service(protocol: str, ports: list[int]) -> str:
    """Say what guests dial, as in "TCP 27000, 27001"."""
    name = labels.label(labels.PROTOCOLS, protocol)
    return f"{name} {fields.port_ranges(ports)}".strip()


def _service(channel: Channel) -> Any:
    parts = service(channel.protocol, channel.ports).split(", ")
    return columns.folded([", ".join(parts[:_PORTS]), *parts[_PORTS:]], 1)


class ChannelTable(paging.PagedTable):
    title = tables.Column("name", verbose_name=_("Name"))
    description = tables.Column("description", verbose_name=_("Description"))
    service = tables.Column(_service, verbose_name=_("Protocol and Ports"))
    approval = columns.labelled("approval", _("Approval"), labels.APPROVALS)
