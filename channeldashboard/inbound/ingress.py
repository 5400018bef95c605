"""Adding the rule that admits an inbound channel, with the user's token."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import exceptions
from openstack_dashboard import policy
from openstack_dashboard.api import base, neutron

from channelclient import errors, ingress
from channelclient.client import Client
from channelclient.resources import Binding
from channeldashboard import actions, bindings, dialogs, fields

_CREATE_RULE = (("network", "create_security_group_rule"),)
_PORT_MODE_WARNING = _(
    "On another network that address may be anyone's, so choose a group that "
    "only this network's guests are in."
)


def may_add_rules(request: HttpRequest) -> bool:
    # Neutron's policy asks about the group's project, by either name.
    own_group = {
        f"security_group:{name}": request.user.project_id
        for name in ("project_id", "tenant_id")
    }
    return bool(
        base.is_service_enabled(request, "network")
        and policy.check(_CREATE_RULE, request, own_group)
    )


class Groups:
    """The security groups of the user's project."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request
        try:
            groups = neutron.security_group_list(request)
        except Exception:
            groups = []
            exceptions.handle(request, _("Unable to retrieve the groups."))
        # Neutron also lists those that others share, which take no rule.
        groups = [x for x in groups if x.project_id == request.user.project_id]
        self._rules = {x.id: x.security_group_rules for x in groups}
        self.names = dict(dialogs.choices((x.id, x.name) for x in groups))

    def lacking(self, group_id: str, binding: Binding) -> list[ingress.Rule]:
        """Return the rules that a group needs in order to admit a binding."""
        wanted = ingress.rules(binding.guest_ports, binding.sources)
        return ingress.missing(wanted, self._rules[group_id])

    def admit(self, group_id: str, binding: Binding) -> str:
        """Add those rules and say so, or raise ``ValidationError``."""
        for rule in self.lacking(group_id, binding):
            try:
                neutron.security_group_rule_create(
                    self._request,
                    group_id,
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
        name = self.names[group_id]
        return str(_("%s admits the channel's connections") % name)


class AllowConnections(actions.Dialog):
    name = "allow"
    verbose_name = _("Allow Connections")
    url = "horizon:project:channels:allow"

    def allowed(self, request: HttpRequest, binding: Binding) -> bool:
        own = request.user.project_id
        return bool(
            binding.sources
            and (binding.read_only or binding.project_id == own)
            and may_add_rules(request)
        )


class AllowForm(dialogs.Form):
    group_id = forms.ChoiceField(label=_("Security Group"))

    def __init__(
        self, request: HttpRequest, binding: Binding, **options: Any
    ) -> None:
        super().__init__(request, **options)
        self.saved_id, self._binding = binding.id, binding
        self._groups = groups = Groups(request)
        has_it = _("%s (has it)")
        self.fields["group_id"].choices = dialogs.pick(
            (key, name if groups.lacking(key, binding) else has_it % name)
            for key, name in groups.names.items()
        )

    def save(self, client: Client, data: dict[str, Any]) -> str:
        return self._groups.admit(data["group_id"], self._binding)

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
        if not binding.sources:
            raise errors.ChannelError(
                _("The binding has no address for a rule to admit.")
            )
        self.subject = bindings.title(binding)
        adds = _("Adds a rule that admits %(sources)s to TCP port %(ports)s.")
        words = {
            "sources": ", ".join(binding.sources),
            "ports": fields.port_ranges(binding.guest_ports),
        }
        advice = _("Choose a group that the guests are in.")
        if binding.mode == "port":
            advice = _PORT_MODE_WARNING
        self.explanation = f"{adds % words} {advice}"
        return {**super().get_form_kwargs(), "binding": binding}
