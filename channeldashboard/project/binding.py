"""Binding, starting from a channel or from a network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django import forms, urls
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import exceptions
from openstack_dashboard.api import base, neutron

from channelclient.client import Client
from channelclient.fields import NewBinding
from channelclient.resources import Channel, Network
from channeldashboard import bindings, dialogs, labels
from channeldashboard.project import availability


class Candidate(NamedTuple):
    """One entry of the form's list."""

    channel: Channel
    network: Network
    #: Whichever of the two the user chooses.
    choice: Channel | Network


def _shown_in(mode: str, label: str) -> dict[str, Any]:
    return {
        "class": "switched",
        "data-switch-on": "mode",
        f"data-mode-{mode}": label,
    }


class BindForm(dialogs.Form):
    """Has a list for each mode, and shows the one of the chosen mode."""

    def __init__(
        self,
        request: HttpRequest,
        label: str,
        candidates: Sequence[Candidate],
        available: availability.Availability,
        **options: Any,
    ) -> None:
        super().__init__(request, **options)
        self._candidates = {each.choice.id: each for each in candidates}
        names = dict(
            dialogs.choices((x.choice.id, x.choice.name) for x in candidates)
        )
        modes = []
        for mode, description in labels.MODES.items():
            if choices := [
                (choice.id, names[choice.id])
                for channel, network, choice in candidates
                if available.fits(channel, network, mode)
            ]:
                modes.append((mode, description))
                self.fields[mode] = forms.ChoiceField(
                    label=label,
                    choices=choices,
                    required=False,
                    widget=forms.Select(_shown_in(mode, label)),
                )
        if modes:
            self.fields["mode"] = forms.ChoiceField(
                label=_("Guests Dial"),
                choices=modes,
                widget=forms.Select(
                    {"class": "switchable", "data-slug": "mode"}
                ),
            )
        if "port" in self.fields:
            self.fields["ip_address"] = forms.CharField(
                label=_("IP Address"),
                help_text=_("Neutron chooses one if this is empty."),
                required=False,
                widget=forms.TextInput(_shown_in("port", _("IP Address"))),
            )

    def clean(self) -> None:
        if not (
            self.errors or self.cleaned_data.get(self.data.get("mode", ""))
        ):
            raise forms.ValidationError(_("There is nothing left to bind."))

    def save(self, client: Client, data: dict[str, Any]) -> str:
        chosen = self._candidates[data[data["mode"]]]
        values = NewBinding(
            channel_id=chosen.channel.id,
            network_id=chosen.network.id,
            mode=data["mode"],
        )
        if data["mode"] == "port" and data["ip_address"]:
            values["ip_address"] = data["ip_address"]
        binding = client.bindings.create(**values)
        if binding.decision == "pending":
            return str(_("Asked for approval: %s") % bindings.title(binding))
        return str(_("Bound: %s") % bindings.title(binding))


class _BindView(dialogs.FormView):
    form_class = BindForm
    template_name = "channels/bind.html"
    page_title = _("Bind Channel")
    submit_label = _("Bind")
    rule = "binding:create"
    home = ("project", "bindings")

    def _availability(self, **filters: Any) -> availability.Availability:
        bound = list(self.client.bindings.list(**filters))
        if not base.is_service_enabled(self.request, "network"):
            return availability.Availability(bound, None)
        try:
            subnets = neutron.subnet_list(self.request, **filters)
        except Exception:
            exceptions.handle(self.request, _("Unable to retrieve subnets."))
            return availability.Availability(bound, None)
        dhcp = {subnet.network_id: False for subnet in subnets}
        dhcp |= {each.network_id: True for each in subnets if each.enable_dhcp}
        return availability.Availability(bound, dhcp)


class ChannelView(_BindView):
    def get_form_kwargs(self) -> dict[str, Any]:
        channel = self.client.channels.get(self.kwargs["channel_id"])
        self.extra_context = {"channel": channel}
        own = self.request.user.project_id
        networks = self.client.networks.list(project_id=own, sort="name")
        return {
            **super().get_form_kwargs(),
            "label": _("Network"),
            "candidates": [Candidate(channel, x, x) for x in networks],
            "available": self._availability(project_id=own),
        }


class NetworkView(_BindView):
    def get_success_url(self) -> str:
        page = urls.reverse(
            "horizon:project:networks:detail", args=[self.kwargs["network_id"]]
        )
        return f"{page}?tab=network_tabs__channels"

    def get_form_kwargs(self) -> dict[str, Any]:
        network = self.client.networks.get(self.kwargs["network_id"])
        channels = self.client.channels.list(sort="name")
        return {
            **super().get_form_kwargs(),
            "label": _("Channel"),
            "candidates": [Candidate(x, network, x) for x in channels],
            "available": self._availability(network_id=network.id),
        }
