"""Quotas: their table and their form."""

from collections.abc import Container, Sequence
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.client import Client
from channelclient.resources import Quota
from channeldashboard import actions, api, dialogs, fields, paging
from channeldashboard.admin import projects


class Set(actions.Dialog):
    name = "set"
    verbose_name = _("Set Quota")
    url = "horizon:admin:channels:set_quota"
    icon = "plus"
    policy_rules = api.rule("quota:update")


class Edit(actions.Dialog):
    name = "edit"
    verbose_name = _("Edit")
    url = "horizon:admin:channels:edit_quota"
    policy_rules = api.rule("quota:update")


class Reset(actions.Removal):
    name = "reset"
    label = _("Reset to Defaults")
    done = _("Reset: %s")
    help_text = _("The project's own channels lose their backends.")
    policy_rules = api.rule("quota:update")

    def apply(self, client: Client, identifier: str) -> None:
        client.quotas.delete(identifier)


class _Used(tables.Column):
    def get_raw_data(self, quota: Quota) -> str:
        limit = getattr(quota, self.transform)
        counts = {"used": getattr(quota.usage, self.transform), "limit": limit}
        if limit < 0:
            return str(_("%(used)d, with no limit") % counts)
        return str(_("%(used)d of %(limit)d") % counts)


class Quotas(paging.PagedTable):
    project = projects.Column()
    channels = _Used("channels", verbose_name=_("Channels"))
    bindings = _Used("bindings", verbose_name=_("Bindings"))
    cidrs = tables.Column(
        lambda quota: ", ".join(quota.backend_cidrs),
        verbose_name=_("Backend CIDRs"),
    )

    class Meta:
        name = "quotas"
        verbose_name = _("Quotas")
        table_actions = (Set, Reset)
        row_actions = (Edit, Reset)

    def fetch(self, client: Client) -> Sequence[Quota]:
        return self.page(client.quotas, "project_id")

    def get_object_id(self, quota: Quota) -> str:
        return quota.project_id or ""

    def get_object_display(self, quota: Quota) -> str:
        return projects.name(self.request, self.get_object_id(quota))


class QuotaForm(dialogs.Form):
    etag = forms.CharField(required=False, widget=forms.HiddenInput)
    project_id = forms.ChoiceField(label=_("Project"))
    channels = forms.IntegerField(label=_("Channels"), required=False)
    bindings = forms.IntegerField(label=_("Bindings"), required=False)
    backend_cidrs = fields.Words(label=_("Backend CIDRs"))

    def __init__(
        self,
        request: HttpRequest,
        quota: Quota,
        taken: Container[str | None] = (),
        **options: Any,
    ) -> None:
        """Show a quota.

        :param quota: a project's, or the defaults for a new one.
        :param taken: projects not to offer, as the defaults are not theirs.
        """
        super().__init__(request, **options)
        self.initial = quota.to_dict() | {"etag": quota.etag}
        project = self.fields["project_id"]
        project.disabled = bool(quota.project_id)
        known = projects.choices(request, filter(None, [quota.project_id]))
        project.choices = [each for each in known if each[0] not in taken]

    def save(self, client: Client, data: dict[str, Any]) -> str:
        # A number that is left alone goes on following the default.
        changes = {
            name: data[name]
            for name in ("channels", "bindings", "backend_cidrs")
            if data[name] != self.initial.get(name, [])
        }
        project_id, etag = data["project_id"], data["etag"] or None
        client.quotas.update(project_id, if_match=etag, **changes)
        name = projects.name(self.request, project_id)
        return str(_("Saved the quota of %s") % name)


class QuotaView(dialogs.FormView):
    form_class = QuotaForm
    page_title = _("Set Quota")
    submit_label = _("Save")
    explanation = _(
        "-1 means no limit, and an empty number means the default. With "
        "backend CIDRs, the project can offer channels of its own, whose "
        "backends must lie inside them."
    )
    rule = "quota:update"
    home = ("admin", "quotas")

    def get_form_kwargs(self) -> dict[str, Any]:
        quotas, project_id = self.client.quotas, self.kwargs.get("project_id")
        options: dict[str, Any] = super().get_form_kwargs()
        if project_id:
            return options | {"quota": quotas.get(project_id)}
        taken = {quota.project_id for quota in quotas.list()}
        return options | {"quota": quotas.defaults(), "taken": taken}
