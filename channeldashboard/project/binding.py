"""Binding, from a channel or from a network, and switching the mode."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django import forms, urls
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import exceptions, messages
from openstack_dashboard.api import base, neutron

from channelclient.client import Client
from channelclient.fields import NewBinding
from channelclient.resources import Binding, Channel, Network
from channeldashboard import bindings, dialogs, labels
from channeldashboard.inbound import callers, ingress
from channeldashboard.project import availability

_PORT_WARNING = _(
    "The network cannot be deleted while it has this port, in Horizon or by "
    "any other tool. Unbind the channel first."
)
_ALLOW_ADVICE = _(
    "The guests' security groups must admit the channel. To add the rule, "
    "choose Allow Connections in the binding's menu."
)


class Candidate(NamedTuple):
    """One entry of the form's list."""

    channel: Channel
    network: Network
    #: Whichever of the two the user chooses.
    choice: Channel | Network


class _ModeForm(dialogs.Form):
    mode = forms.ChoiceField(
        label=_("Mode"),
        choices=list(labels.MODES.items()),
        widget=forms.Select({"class": "switchable", "data-slug": "mode"}),
    )
    ip_address = forms.CharField(
        label=_("IP Address"),
        help_text=_("Neutron chooses one if this is empty."),
        required=False,
        widget=forms.TextInput(
            {
                "class": "switched",
                "data-switch-on": "mode",
                "data-mode-port": _("IP Address"),
            }
        ),
    )

    def _address(self) -> dict[str, Any]:
        data = self.cleaned_data
        chosen = data["mode"] == "port" and data["ip_address"]
        return {"ip_address": chosen} if chosen else {}

    def _saved(self, binding: Binding) -> str:
        """Lead to a binding's row, and return its title."""
        self.saved_id = binding.id
        if binding.mode == "port":
            messages.warning(self.request, _PORT_WARNING)
        if binding.callers:
            self._admit(binding)
        return bindings.title(binding)

    def _admit(self, binding: Binding) -> None:
        """See to the security group rule that an inbound binding needs."""
        messages.info(self.request, _ALLOW_ADVICE)


class BindForm(_ModeForm):
    """Lists networks for a channel, or channels for a network."""

    def __init__(
        self,
        request: HttpRequest,
        field: tuple[str, str],
        candidates: Sequence[Candidate],
        available: availability.Availability,
        **options: Any,
    ) -> None:
        """:param field: the name and the label of the list."""
        super().__init__(request, **options)
        self._field, label = field
        self._available = available
        self._candidates = {
            each.choice.id: each
            for each in candidates
            if available.fits(each.channel, each.network)
        }
        self.fields[self._field] = forms.ChoiceField(
            label=label,
            choices=self._choices(),
            error_messages={
                "invalid_choice": _(
                    "That one has been bound or withdrawn meanwhile."
                )
            },
        )
        self.order_fields([self._field])
        self._channels = {
            x.channel.id: x.channel for x in self._candidates.values()
        }
        self._offer_rule()
        if not self._candidates:
            self.fields.clear()

    def _offer_rule(self) -> None:
        """Add a list of security groups, shown for an inbound channel.

        Port mode hides it, as the port has no address until it is made.
        """
        inbound = [
            x.id for x in self._channels.values() if x.direction == "inbound"
        ]
        if not (inbound and ingress.may_add_rules(self.request)):
            return
        self._groups = ingress.Groups(self.request)
        label = _("Admit It in Security Group")
        self.fields["group_id"] = forms.ChoiceField(
            label=label,
            help_text=_("Adds the rule that the guests need to be reached."),
            required=False,
            choices=dialogs.pick(self._groups.names.items(), _("Add no rule")),
            widget=forms.Select(
                {
                    "class": "switched",
                    "data-switch-on": "mode",
                    "data-mode-link_local": label,
                    "data-for-channels": " ".join(inbound),
                }
            ),
        )

    def _admit(self, binding: Binding) -> None:
        group_id = self.cleaned_data.get("group_id")
        if group_id and binding.mode == "link_local":
            try:
                done = self._groups.admit(group_id, binding)
            except forms.ValidationError as error:
                messages.error(self.request, error.message)
            else:
                messages.success(self.request, done)
                return
        super()._admit(binding)

    def channels(self) -> list[tuple[Channel, str]]:
        """Return each that can be chosen, and who may call through it."""
        return [
            (channel, callers.consent(self.request, channel))
            for channel in self._channels.values()
        ]

    def _obstacle(self, choice_id: str) -> str:
        channel, network, _choice = self._candidates[choice_id]
        return self._available.link_local_obstacle(channel, network)

    def _choices(self) -> list[tuple[str, Any]]:
        named = ((id, x.choice.name) for id, x in self._candidates.items())
        entries = dialogs.pick(dialogs.choices(named))
        port_only = [x for x in entries if x[0] and self._obstacle(x[0])]
        choices: list[Any] = [x for x in entries if x not in port_only]
        if port_only:
            choices.append((_("Only with a port on the network"), port_only))
        return choices

    def clean(self) -> None:
        if not self._candidates:
            raise forms.ValidationError(_("There is nothing left to bind."))
        chosen = self.cleaned_data.get(self._field)
        link_local = self.cleaned_data.get("mode") == "link_local"
        if chosen and link_local and (obstacle := self._obstacle(chosen)):
            advice = _('Choose "%s".') % labels.MODES["port"]
            self.add_error("mode", f"{obstacle} {advice}")

    def save(self, client: Client, data: dict[str, Any]) -> str:
        chosen = self._candidates[data[self._field]]
        values = NewBinding(
            channel_id=chosen.channel.id,
            network_id=chosen.network.id,
            mode=data["mode"],
        )
        binding = client.bindings.create(**values, **self._address())
        if binding.decision == "pending":
            return str(_("Asked for approval: %s") % self._saved(binding))
        return str(_("Bound: %s") % self._saved(binding))


class SwitchForm(_ModeForm):
    def __init__(
        self,
        request: HttpRequest,
        binding: Binding,
        available: availability.Availability,
        **options: Any,
    ) -> None:
        super().__init__(request, **options)
        self._binding, self._available = binding, available
        other = "link_local" if binding.mode == "port" else "port"
        self.initial = {"mode": other}

    def clean(self) -> None:
        mode, network_id = (
            self.cleaned_data.get("mode"),
            self._binding.network_id,
        )
        obstacle = self._available.route_obstacle(network_id or "")
        if mode == self._binding.mode:
            self.add_error("mode", _("The binding has this mode already."))
        elif mode == "link_local" and obstacle:
            self.add_error("mode", obstacle)

    def save(self, client: Client, data: dict[str, Any]) -> str:
        binding = client.bindings.update(
            self._binding.id, mode=data["mode"], **self._address()
        )
        return str(_("Switched the mode of %s") % self._saved(binding))


class _View(dialogs.FormView):
    """Leads back to the network's tab, if it was opened from there."""

    template_name = "channels/bind.html"
    home = ("project", "bindings")

    def get_success_url(self) -> str:
        if "network_id" not in self.kwargs:
            return super().get_success_url()
        page = urls.reverse(
            "horizon:project:networks:detail", args=[self.kwargs["network_id"]]
        )
        return f"{page}?tab=network_tabs__channels"

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        return super().get_context_data(**given, port_warning=_PORT_WARNING)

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


class _BindView(_View):
    form_class = BindForm
    submit_label = _("Bind")
    rule = "binding:create"


class ChannelView(_BindView):
    page_title = _("Bind Channel")

    def get_form_kwargs(self) -> dict[str, Any]:
        channel = self.client.channels.get(self.kwargs["channel_id"])
        self.subject = channel.name
        own = self.request.user.project_id
        networks = self.client.networks.list(project_id=own)
        return {
            **super().get_form_kwargs(),
            "field": ("network_id", _("Network")),
            "candidates": [Candidate(channel, x, x) for x in networks],
            "available": self._availability(project_id=own),
        }


class NetworkView(_BindView):
    page_title = _("Bind Channel to Network")

    def get_form_kwargs(self) -> dict[str, Any]:
        network = self.client.networks.get(self.kwargs["network_id"])
        self.subject = network.name or network.id
        channels = self.client.channels.list()
        return {
            **super().get_form_kwargs(),
            "field": ("channel_id", _("Channel")),
            "candidates": [Candidate(x, network, x) for x in channels],
            "available": self._availability(network_id=network.id),
        }


class SwitchView(_View):
    form_class = SwitchForm
    page_title = _("Switch Mode")
    submit_label = _("Switch")
    explanation = _(
        "The address changes, and open connections are closed. The binding "
        "keeps its approval."
    )
    rule = "binding:update"

    def get_form_kwargs(self) -> dict[str, Any]:
        binding = self.client.bindings.get(self.kwargs["binding_id"])
        self.subject = bindings.title(binding)
        return {
            **super().get_form_kwargs(),
            "binding": binding,
            "available": self._availability(network_id=binding.network_id),
        }
