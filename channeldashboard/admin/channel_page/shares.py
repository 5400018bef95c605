"""The table of the projects that a channel is shared with."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django import urls
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.client import Client
from channeldashboard import actions, api, paging
from channeldashboard.admin import channels, projects

_NOTES = {
    "private": _("This channel is private: only its own project can use it."),
    "public": _(
        "This channel is public: every project can use it. Any that are "
        "listed here keep it if it becomes shared."
    ),
}


class _Project(NamedTuple):
    id: str
    name: str


class _OfTheChannel:
    """Checks policy for the channel's project, and not for the row's."""

    table: Any

    def get_policy_target(
        self, request: HttpRequest, datum: Any
    ) -> dict[str, str | None]:
        return {"project_id": self.table.kwargs["channel"].project_id}


class Share(_OfTheChannel, channels.Share):
    icon = "share-alt"

    def allowed(self, request: HttpRequest, row: Any) -> bool:
        return super().allowed(request, self.table.kwargs["channel"])

    def address(self, row: Any) -> str:
        channel = self.table.kwargs["channel"]
        return str(urls.reverse(self.url, args=[channel.id]))


class Withdraw(_OfTheChannel, actions.Removal):
    name = "withdraw"
    label = _("Stop Sharing")
    done = _("No longer shared with: %s")
    icon = "ban"
    policy_rules = api.rule("channel:share")

    def allowed(self, request: HttpRequest, row: Any) -> bool:
        """Also have the confirmation name the channel."""
        channel = self.table.kwargs["channel"]
        text = _("Their connections to %s are closed at once.")
        if channel.visibility == "public":
            text = _("They keep %s for as long as it is public.")
        self.help_text = text % channel.name
        return True

    def apply(self, client: Client, identifier: str) -> None:
        channel = self.table.kwargs["channel"]
        client.channels.remove_project(channel.id, identifier)


class Shares(paging.PagedTable):
    project = tables.Column("name", verbose_name=_("Project"))
    identifier = tables.Column("id", verbose_name=_("Project ID"))

    class Meta:
        name = "shares"
        verbose_name = _("Shared With")
        table_actions = (Share, Withdraw)
        row_actions = (Withdraw,)

    def fetch(self, client: Client) -> Sequence[_Project]:
        channel = self.kwargs["channel"]
        self.note = _NOTES.get(channel.visibility, "")
        return [
            _Project(each, projects.name(self.request, each))
            for each in channels.shares(channel)
        ]
