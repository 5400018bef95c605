"""Choosing the projects that may use a channel."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from channelclient import errors
from channelclient.client import Client
from channelclient.resources import Channel
from channeldashboard import dialogs, fields
from channeldashboard.admin import channels, projects, returning


class ShareForm(dialogs.Form):
    projects = fields.Checklist(label=_("Projects"))
    # Only what the user changed is sent, so another's change is not undone.
    shown = fields.Lines(rows=1)
    visibility = forms.CharField(widget=forms.HiddenInput)

    def __init__(
        self, request: HttpRequest, channel: Channel, **options: Any
    ) -> None:
        super().__init__(request, **options)
        self._channel = channel
        self.fields["shown"].widget = forms.HiddenInput()
        shared = channels.shares(channel)
        self.initial = {
            "projects": shared,
            "shown": shared,
            "visibility": channel.visibility,
        }
        self.fields["projects"].choices = [
            choice
            for choice in projects.choices(request, shared)
            if choice[0] != channel.project_id or choice[0] in shared
        ]

    def save(self, client: Client, data: dict[str, Any]) -> str:
        shown, channel = data["shown"], self._channel
        if channel.visibility not in (data["visibility"], "shared"):
            raise errors.PreconditionFailed(412, "its visibility has changed")
        for project_id in channels.shares(channel):
            if project_id in shown and project_id not in data["projects"]:
                client.channels.remove_project(channel.id, project_id)
        for project_id in data["projects"]:
            if project_id not in shown:
                client.channels.add_project(channel.id, project_id)
        self.saved_id = channel.id
        shared = channels.shares(client.channels.get(channel.id))
        names = projects.listed(self.request, shared) or _("no project")
        words = {"channel": channel.name, "projects": names}
        return str(_("%(channel)s is shared with %(projects)s") % words)


class ShareView(returning.FormView):
    form_class = ShareForm
    page_title = _("Share Channel")
    submit_label = _("Save")
    explanation = _(
        "The ticked projects see the channel in their catalogue, and can "
        "bind it. A project that you untick loses its connections at once."
    )
    rule = "channel:share"
    home = ("admin", "offered")

    def get_form_kwargs(self) -> dict[str, Any]:
        channel = self.client.channels.get(self.kwargs["channel_id"])
        self.subject = channel.name
        return {**super().get_form_kwargs(), "channel": channel}
