"""The tables of channels and of presets."""

from collections.abc import Sequence
from typing import Any

from django import urls
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.client import Client
from channelclient.resources import Channel, Preset
from channeldashboard import (
    actions,
    api,
    catalogue,
    columns,
    fields,
    labels,
    paging,
)
from channeldashboard.admin import projects, returning

#: How many of a channel's backends its row shows unfolded.
_BACKENDS = 2


def _page_url(channel_id: str) -> str:
    return str(urls.reverse("horizon:admin:channels:show", args=[channel_id]))


def scope(table: paging.PagedTable) -> dict[str, str]:
    """Return the API's filter for a table that is on a channel's page."""
    channel = table.kwargs.get("channel")
    return {"channel_id": channel.id} if channel else {}


def shares(channel: Channel) -> list[str]:
    """Return a channel's projects. Those of a private one never count."""
    return [] if channel.visibility == "private" else channel.shared_with or []


class Column(tables.Column):
    """The channel of a binding, a rule or an opt-out."""

    def __init__(self) -> None:
        super().__init__(
            "channel_name",
            verbose_name=_("Channel"),
            link=lambda row: _page_url(row.channel_id),
        )


class Create(returning.Dialog):
    name = "create"
    verbose_name = _("Create Channel")
    url = "horizon:admin:channels:create"
    icon = "plus"
    policy_rules = api.rule("channel:create")


class Edit(returning.Dialog):
    name = "edit"
    verbose_name = _("Edit")
    url = "horizon:admin:channels:edit"
    policy_rules = api.rule("channel:update")


class CreateFromPreset(actions.Dialog):
    name = "create"
    verbose_name = Create.verbose_name
    policy_rules = Create.policy_rules
    url = "horizon:admin:channels:create_from"


class Share(returning.Dialog):
    name = "share"
    verbose_name = _("Share")
    url = "horizon:admin:channels:share"
    policy_rules = api.rule("channel:share")

    def allowed(self, request: HttpRequest, channel: Channel) -> bool:
        return channel.visibility != "public"


class Delete(actions.Removal):
    name = "delete"
    label = _("Delete")
    done = _("Deleted: %s")
    policy_rules = api.rule("channel:delete")

    def apply(self, client: Client, identifier: str) -> None:
        client.channels.delete(identifier)


class DeleteInUse(Delete):
    name = "cascade"
    label = _("Delete with Bindings and Rules")
    help_text = _("Every network loses the channel. This cannot be undone.")

    def apply(self, client: Client, identifier: str) -> None:
        client.channels.delete(identifier, cascade=True)


def _backends(channel: Channel) -> Any:
    backends = channel.to_dict().get("backends") or ()
    return columns.folded([*map(fields.Backends.show, backends)], _BACKENDS)


class Channels(catalogue.ChannelTable):
    title = tables.Column(
        "name", verbose_name=_("Name"), link=lambda row: _page_url(row.id)
    )
    backends = tables.Column(_backends, verbose_name=_("Backends"))
    project = projects.Column()
    visibility = columns.labelled(
        "visibility", _("Visibility"), labels.VISIBILITIES
    )
    enabled = columns.yes_or_no("enabled", _("Enabled"))

    class Meta:
        name = "offered"
        verbose_name = _("Channels")
        table_actions = (Create, Delete)
        row_actions = (Edit, Share, Delete, DeleteInUse)

    def fetch(self, client: Client) -> Sequence[Channel]:
        return self.page(client.channels, "name")


def _service(preset: Preset) -> str:
    channel = preset.channel
    return catalogue.service(
        channel["protocol"], channel.get("ports", []), channel.get("direction")
    )


class Presets(paging.PagedTable):
    title = tables.Column("name", verbose_name=_("Name"))
    description = tables.Column("description", verbose_name=_("Description"))
    service = tables.Column(_service, verbose_name=_("Protocol and Ports"))

    class Meta:
        name = "presets"
        verbose_name = _("Presets")
        row_actions = (CreateFromPreset,)

    def fetch(self, client: Client) -> Sequence[Preset]:
        return list(client.presets.list())

    def get_object_id(self, preset: Preset) -> str:
        return preset.name
