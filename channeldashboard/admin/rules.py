"""Auto-bind rules: their table and their form."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import HttpRequest
from django.template import defaultfilters
from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.client import Client
from channelclient.resources import Rule
from channeldashboard import actions, api, columns, dialogs, fields, paging
from channeldashboard.admin import channels, projects, returning

_MODES = {"link_local": _("Link-local only"), "auto": _("Automatic")}
_LINKS = {
    "": _("Default (virtio-serial)"),
    "virtio_serial": _("virtio-serial"),
    "unix": _("Unix socket"),
    "pipe": _("Pipe"),
    "network": _("Network"),
}


class Create(returning.Dialog):
    name = "create"
    verbose_name = _("Create Rule")
    url = "horizon:admin:channels:create_rule"
    icon = "plus"
    policy_rules = api.rule("rule:create")

    def parameters(self, rule: None) -> dict[str, str]:
        return channels.scope(self.table)


class Edit(returning.Dialog):
    name = "edit"
    verbose_name = _("Edit")
    url = "horizon:admin:channels:edit_rule"
    policy_rules = api.rule("rule:update")


class Delete(actions.Removal):
    name = "delete"
    label = _("Delete")
    done = _("Deleted: %s")
    help_text = _("The bindings that only this rule wants go with it.")
    policy_rules = api.rule("rule:delete")

    def apply(self, client: Client, identifier: str) -> None:
        client.rules.delete(identifier)


class _Matches(tables.Column):
    def get_raw_data(self, rule: Rule) -> str:
        request = self.table.request
        owners = [projects.name(request, each) for each in rule.project_ids]
        parts = [str(_("All networks"))] if rule.all_networks else []
        of_projects = (
            _("Servers of: %s") if rule.servers else _("Projects: %s")
        )
        for phrase, values in (
            (of_projects, owners),
            (_("Tags: %s"), rule.network_tags),
            (_("Networks: %s"), rule.network_ids),
        ):
            if values:
                parts.append(phrase % ", ".join(values))
        matches = str(defaultfilters.truncatechars("; ".join(parts), 200))
        return "; ".join(filter(None, [matches, rule.status_detail]))


def _title(rule: Rule) -> str:
    names = {"rule": rule.name or rule.id, "channel": rule.channel_name}
    return str(_("%(rule)s, for %(channel)s") % names)


class Rules(paging.PagedTable):
    title = tables.Column("name", verbose_name=_("Name"))
    channel = channels.Column()
    matches = _Matches("matches", verbose_name=_("Matches"))
    bindings = tables.Column("binding_count", verbose_name=_("Bindings"))
    mode = columns.labelled("mode", _("Mode"), _MODES)
    mandatory = columns.yes_or_no("mandatory", _("Mandatory"))
    enabled = columns.yes_or_no("enabled", _("Enabled"))

    class Meta:
        name = "rules"
        verbose_name = _("Auto-bind Rules")
        table_actions = (Create, Delete)
        row_actions = (Edit, Delete)

    def fetch(self, client: Client) -> Sequence[Rule]:
        return self.page(
            client.rules, "name,channel_name", **channels.scope(self)
        )

    def get_object_display(self, rule: Rule) -> str:
        return _title(rule)


class RuleForm(dialogs.Form):
    etag = forms.CharField(required=False, widget=forms.HiddenInput)
    channel_id = forms.ChoiceField(label=_("Channel"))
    name = fields.Text(1, label=_("Name"))
    description = fields.Text(1, label=_("Description"))
    all_networks = forms.BooleanField(label=_("All Networks"), required=False)
    project_ids = fields.Checklist(label=_("Projects"))
    network_tags = fields.Lines(
        2, label=_("Network Tags"), help_text=_("One to a line.")
    )
    network_ids = fields.Lines(
        2, label=_("Network IDs"), help_text=_("One to a line.")
    )
    mode = fields.Choice(_MODES, label=_("Mode"), initial="link_local")
    servers = forms.BooleanField(
        label=_("Bind Servers"),
        help_text=_(
            "Bind an RPC channel to each server of the projects, and not to "
            "their networks."
        ),
        required=False,
    )
    link = forms.TypedChoiceField(
        label=_("Link to Servers"),
        choices=list(_LINKS.items()),
        empty_value=None,
        required=False,
    )
    alias_key = forms.CharField(
        label=_("Alias Key"),
        help_text=_("The key of a server's metadata that holds its alias."),
        empty_value=None,
        required=False,
    )
    mandatory = forms.BooleanField(
        label=_("Mandatory"),
        help_text=_("Tenants cannot unbind the channel."),
        required=False,
    )
    enabled = forms.BooleanField(
        label=_("Enabled"), initial=True, required=False
    )

    def __init__(
        self, request: HttpRequest, rule: Rule | None, **options: Any
    ) -> None:
        super().__init__(request, **options)
        self._rule = rule
        channel = self.fields["channel_id"]
        if rule:
            self.initial = rule.to_dict() | {"etag": rule.etag}
            channel.choices = [(rule.channel_id, rule.channel_name)]
            channel.disabled = self.fields["servers"].disabled = True
        else:
            offered = api.client(request).channels.list(sort="name")
            named = dialogs.choices((x.id, x.name) for x in offered)
            channel.choices = dialogs.pick(named)
            self.initial = {"channel_id": request.GET.get("channel_id")}
        self.fields["project_ids"].choices = projects.choices(
            request, rule.project_ids if rule else ()
        )
        fields.keep_untouched(self)

    def clean(self) -> Any:
        data = super().clean()
        narrowed = data.get("project_ids") or data.get("network_tags")
        if data["all_networks"] and narrowed:
            advice = _('Untick this, or clear "Projects" and "Network Tags".')
            self.add_error("all_networks", advice)
        elif not (data["all_networks"] or narrowed or data.get("network_ids")):
            advice = _("Tick this, or choose projects, tags or networks.")
            self.add_error("all_networks", advice)
        return data

    def save(self, client: Client, data: dict[str, Any]) -> str:
        changes = {name: data[name] for name in self.changed_data}
        changes.pop("etag", None)
        if rule := self._rule:
            saved = client.rules.update(
                rule.id, if_match=data["etag"], **changes
            )
        else:
            changes["channel_id"] = data["channel_id"]
            saved = client.rules.create(**changes)
        self.saved_id = saved.id
        return str(_("Saved the rule %s") % _title(saved))


class RuleView(returning.FormView):
    form_class = RuleForm
    submit_label = _("Save")
    explanation = _(
        "A rule binds a channel to every network that matches, now and "
        "later, if the network's project may use the channel. Choose all "
        "networks, or narrow them by project and by tags. Networks that you "
        "name by ID match as well. Where the link-local address cannot "
        "work, as without DHCP, the automatic mode takes a port on the "
        "network. That port blocks deleting the network."
    )
    rule = ""
    home = ("admin", "rules")

    def get_form_kwargs(self) -> dict[str, Any]:
        rule_id = self.kwargs.get("rule_id")
        rule = self.client.rules.get(rule_id) if rule_id else None
        self.page_title = _("Edit Rule") if rule else _("Create Rule")
        self.subject = _title(rule) if rule else ""
        return {**super().get_form_kwargs(), "rule": rule}
