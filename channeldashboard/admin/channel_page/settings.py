"""The tab that lists a channel's settings, in the words of its form."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import tabs

from channelclient.resources import Channel
from channeldashboard import fields, labels
from channeldashboard.admin import projects
from channeldashboard.admin.editor import checks, documents, workflow

#: The lists that mean something when they are empty.
_WHEN_EMPTY = {
    "http__allow": _("All"),
    "rpc__calls": _("None"),
    "rpc__casts": _("None"),
    "rpc__guest_calls": _("None"),
    "rpc__guest_casts": _("None"),
    "rpc__guest_context_keys": _("None"),
}


def _text(field: forms.Field, value: Any) -> str:
    if isinstance(value, bool):
        return str(_("Yes") if value else _("No"))
    if isinstance(field, fields.Choice):
        return labels.label(dict(field.choices), value)
    return str(field.prepare_value(value))


def _sections(channel: Channel) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Yield each step of the form, with the fields that take effect."""
    values = documents.flatten(channel.to_dict())
    for step in workflow.ChannelWorkflow.default_steps:
        entries = [
            (field.label, text)
            for name, field in step.action_class.base_fields.items()
            if values.get(name) is not None
            and not checks.switched_off(name, values)
            and (text := _text(field, values[name]) or _WHEN_EMPTY.get(name))
        ]
        if entries:
            yield step.action_class.name, entries


class SettingsTab(tabs.Tab):
    name = _("Settings")
    slug = "settings"
    template_name = "channels/admin/_settings.html"

    def get_context_data(self, request: HttpRequest) -> dict[str, Any]:
        channel = self.tab_group.kwargs["channel"]
        return {
            "channel": channel,
            "project": projects.name(request, channel.project_id),
            "sections": list(_sections(channel)),
        }
