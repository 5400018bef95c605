"""A channel's open connections and its backends' counts, for its owner.

Each load asks the channel's hosts, so neither table refreshes by itself.
"""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import tables, tabs

from channelclient.client import Client
from channelclient.resources import (
    BackendLoad,
    Channel,
    Connection,
    ConnectionList,
)
from channeldashboard import actions, api, columns, dialogs, fields, paging

_RULE = "channel:list_connections"
_STATES = {
    "in use": _("In use"),
    "draining": _("Draining"),
    "drained": _("Drained"),
    "removed": _("Removed"),
}


class ShowConnections(actions.OwnedTarget, tables.LinkAction):
    name = "connections"
    verbose_name = _("Connections")
    url = "horizon:project:channels:connections"
    policy_rules = api.rule(_RULE)


def _address(host: str | None, port: int | None) -> str | None:
    return host and fields.Backends.show({"host": host, "port": port})


def _backend(load: BackendLoad) -> str:
    return _name(load.to_dict())


def _name(backend: dict[str, Any]) -> str:
    keys = "host", "port", "port_id"
    return fields.Backends.show({key: backend.get(key) for key in keys})


def _count(load: BackendLoad) -> Any:
    return _("Unknown") if load.connections is None else str(load.connections)


def _gaps(found: ConnectionList) -> str:
    if not found.gaps:
        return ""
    text = _("There may be more connections: not every host answered (%s).")
    return str(text % found.gaps)


class Drain(actions.Batch):
    name = "drain"
    label = _("Drain")
    done = _("No new connection goes to: %s")
    policy_rules = api.rule("channel:update")
    drain = True

    def get_policy_target(
        self, request: HttpRequest, datum: Any
    ) -> dict[str, str | None]:
        return {"project_id": self.table.kwargs["channel"].project_id}

    def allowed(self, request: HttpRequest, load: BackendLoad) -> bool:
        return not load.removed and load.drain != self.drain

    def apply(self, client: Client, identifier: str) -> str | None:
        def change(channel: Channel) -> dict[str, Any]:
            return {
                "backends": [
                    each | {"drain": self.drain}
                    if _name(each) == identifier
                    else each
                    for each in channel.to_dict()["backends"]
                ]
            }

        after = client.channels.edit(self.table.kwargs["channel"].id, change)
        backends = after.to_dict()["backends"]
        if identifier not in map(_name, backends):
            return str(_("It is no longer one of the channel's backends."))
        if all(each["drain"] for each in backends):
            return str(
                _("Every backend is drained, so new connections are refused.")
            )
        return None


class Undrain(Drain):
    name = "undrain"
    label = _("Undrain")
    done = _("In use again: %s")
    drain = False


class Backends(paging.PagedTable):
    backend = tables.Column(_backend, verbose_name=_("Backend"))
    state = columns.labelled("state", _("State"), _STATES)
    count = tables.Column(_count, verbose_name=_("Connections"))

    class Meta:
        name = "backends"
        verbose_name = _("Backends")
        row_actions = (Drain, Undrain)

    def fetch(self, client: Client) -> Sequence[BackendLoad]:
        found = client.channels.connections(self.kwargs["channel"].id, limit=0)
        self.note = _gaps(found)
        return found.backends

    def get_object_id(self, load: BackendLoad) -> str:
        return _backend(load)

    get_object_display = get_object_id


class Connections(paging.PagedTable):
    server = tables.Column("instance_id", verbose_name=_("Instance ID"))
    source = tables.Column(
        lambda row: _address(row.source, row.source_port),
        verbose_name=_("Source"),
    )
    project = tables.Column("project_id", verbose_name=_("Project ID"))
    transport = tables.Column("transport", verbose_name=_("Transport"))
    backend = tables.Column(
        lambda row: _address(row.backend, row.backend_port),
        verbose_name=_("Backend"),
    )
    started = columns.time_since("started_at", _("Open For"))

    class Meta:
        name = "connections"
        verbose_name = _("Connections")

    def fetch(self, client: Client) -> Sequence[Connection]:
        found = client.channels.connections(self.kwargs["channel"].id)
        self.note = _gaps(found)
        if (listed := len(found.connections)) < found.total:
            cut = _("Only %(listed)d of %(total)d are listed.")
            self.note += " " + cut % {"listed": listed, "total": found.total}
        return found.connections

    def get_object_id(self, row: Connection) -> str:
        ends = row.source or row.instance_id, row.source_port
        parts = row.binding_id, row.transport, *ends, row.destination_port
        return "-".join(map(str, parts))


TABS = paging.tab_of(Connections, _RULE), paging.tab_of(Backends, _RULE)


class _Tabs(tabs.TabGroup):
    slug = "channels"
    tabs = TABS


class ConnectionsView(dialogs.ChannelTabsView):
    tab_group_class = _Tabs
    template_name = "channels/index.html"
    page_title = _("Connections of {{ channel.name }}")
    rule = _RULE
    home = ("project", "catalogue")
