"""Choosing the projects that may use a channel."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from channelclient.client import Client
from channelclient.resources import Channel
from channeldashboard import dialogs, fields
from channeldashboard.admin import projects


class ShareForm(dialogs.Form):
    projects = forms.MultipleChoiceField(
        label=_("Projects"),
        required=False,
        widget=forms.SelectMultiple({"size": 10}),
    )
    # Only what the user changed is sent, so another's change is not undone.
    shown = fields.Lines(rows=1)

    def __init__(
        self, request: HttpRequest, channel: Channel, **options: Any
    ) -> None:
        super().__init__(request, **options)
        self._channel = channel
        self.fields["shown"].widget = forms.HiddenInput()
        # A private channel's shares are dormant: a new one drops them.
        private = channel.visibility == "private"
        shared = [] if private else channel.shared_with or []
        self.initial = {"projects": shared, "shown": shared}
        self.fields["projects"].choices = [
            choice
            for choice in projects.choices(request, shared)
            if choice[0] != channel.project_id or choice[0] in shared
        ]

    def save(self, client: Client, data: dict[str, Any]) -> str:
        shown, channel = data["shown"], self._channel
        for project_id in data["projects"]:
            if project_id not in shown or channel.visibility == "private":
                client.channels.add_project(channel.id, project_id)
        for project_id in channel.shared_with or ():
            if project_id in shown and project_id not in data["projects"]:
                client.channels.remove_project(channel.id, project_id)
        return str(_("Saved the sharing of %s") % channel.name)


class ShareView(dialogs.FormView):
    form_class = ShareForm
    page_title = _("Share Channel")
    submit_label = _("Save")
    explanation = _(
        "The selected projects see the channel in their catalogue, and can "
        "bind it. A project that you deselect loses its connections at once. "
        "Hold Ctrl or Command to select several."
    )
    rule = "channel:share"
    home = ("admin", "offered")

    def get_form_kwargs(self) -> dict[str, Any]:
        channel = self.client.channels.get(self.kwargs["channel_id"])
        return {**super().get_form_kwargs(), "channel": channel}
