"""Adding the rule that admits an inbound channel, with the user's token."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import exceptions
from openstack_dashboard import policy
from openstack_dashboard.api import base, neutron

from channelclient import ingress
from channelclient.client import Client
from channelclient.resources import Binding
from channeldashboard import actions, bindings, dialogs, fields

_CREATE_RULE = (("network", "create_security_group_rule"),)


class AllowConnections(actions.Dialog):
    name = "allow"
    verbose_name = _("Allow Connections")
    url = "horizon:project:channels:allow"

    def allowed(self, request: HttpRequest, binding: Binding) -> bool:
        own = request.user.project_id
        return bool(
            binding.sources
            and (binding.read_only or binding.project_id == own)
            and base.is_service_enabled(request, "network")
            and policy.check(_CREATE_RULE, request)
        )


class AllowForm(dialogs.Form):
    group_id = forms.ChoiceField(label=_("Security Group"))

    def __init__(
        self,
        request: HttpRequest,
        binding: Binding,
        wanted: list[ingress.Rule],
        **options: Any,
    ) -> None:
        super().__init__(request, **options)
        self.saved_id = binding.id
        try:
            groups = neutron.security_group_list(request)
        except Exception:
            groups = []
            exceptions.handle(request, _("Unable to retrieve the groups."))
        self._lacking = {
            group.id: ingress.missing(wanted, group.security_group_rules)
            for group in groups
        }
        self._names = dict(dialogs.choices((x.id, x.name) for x in groups))
        self.fields["group_id"].choices = dialogs.pick(
            (key, name if self._lacking[key] else _("%s (has it)") % name)
            for key, name in self._names.items()
        )

    def save(self, client: Client, data: dict[str, Any]) -> str:
        key = data["group_id"]
        for rule in self._lacking[key]:
            try:
                neutron.security_group_rule_create(
                    self.request,
                    key,
                    rule["direction"],
                    rule["ethertype"],
                    rule["protocol"],
                    rule["port_range_min"],
                    rule["port_range_max"],
                    rule["remote_ip_prefix"],
                    None,
                )
            except (exceptions.Conflict, *exceptions.RECOVERABLE) as error:
                text = _("Neutron refused the rule: %s") % error
                raise forms.ValidationError(text) from error
        return str(_("%s admits the channel's connections") % self._names[key])

    def handle(self, request: HttpRequest, data: dict[str, Any]) -> bool:
        try:
            return super().handle(request, data)
        except forms.ValidationError as error:
            self.add_error("group_id", error)
            return False


class AllowView(dialogs.FormView):
    form_class = AllowForm
    page_title = _("Allow Connections")
    submit_label = _("Add Rule")
    rule = "binding:show"
    home = ("project", "bindings")

    def get_form_kwargs(self) -> dict[str, Any]:
        binding = self.client.bindings.get(self.kwargs["binding_id"])
        ports = self.client.channels.get(binding.channel_id).ports
        self.subject = bindings.title(binding)
        self.explanation = _(
            "Adds a rule that admits %(sources)s to TCP port %(ports)s. "
            "Choose a group that the guests are in."
        ) % {
            "sources": ", ".join(binding.sources),
            "ports": fields.port_ranges(ports),
        }
        return {
            **super().get_form_kwargs(),
            "binding": binding,
            "wanted": ingress.rules(ports, binding.sources),
        }
