"""Quotas: their table and their form."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.client import Client
from channelclient.resources import Quota
from channeldashboard import actions, api, columns, dialogs, fields, paging
from channeldashboard.admin import projects, returning


class Set(returning.Dialog):
    name = "set"
    verbose_name = _("Set Quota")
    url = "horizon:admin:channels:set_quota"
    icon = "plus"
    policy_rules = api.rule("quota:update")


class Edit(returning.Dialog):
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
    note = _("A project that is not listed has the default quota.")

    project = projects.Column()
    channels = _Used("channels", verbose_name=_("Channels"))
    bindings = _Used("bindings", verbose_name=_("Bindings"))
    cidrs = tables.Column(
        lambda quota: ", ".join(quota.backend_cidrs),
        verbose_name=_("Backend CIDRs"),
    )
    servers = columns.yes_or_no("port_backends", _("Servers as Backends"))

    class Meta:
        name = "quotas"
        verbose_name = _("Quotas")
        table_actions = (Set, Reset)
        row_actions = (Edit, Reset)

    def fetch(self, client: Client) -> Sequence[Quota]:
        # Only Keystone knows the names by which they are sorted.
        return list(client.quotas.list())

    def get_object_id(self, quota: Quota) -> str:
        return quota.project_id or ""

    def get_object_display(self, quota: Quota) -> str:
        return projects.name(self.request, self.get_object_id(quota))


class QuotaForm(dialogs.Form):
    etag = forms.CharField(required=False, widget=forms.HiddenInput)
    project_id = forms.ChoiceField(label=_("Project"))
    channels = fields.Number(label=_("Channels"))
    bindings = fields.Number(label=_("Bindings"))
    backend_cidrs = fields.Words(label=_("Backend CIDRs"))
    port_backends = forms.BooleanField(
        label=_("Servers as Backends"), required=False
    )

    def __init__(
        self, request: HttpRequest, quota: Quota | None, **options: Any
    ) -> None:
        """:param quota: the one to edit; None to give a project its own."""
        super().__init__(request, **options)
        quotas, project = api.client(request).quotas, self.fields["project_id"]
        if quota and quota.project_id:
            self.initial = quota.to_dict() | {"etag": quota.etag}
            name = projects.name(request, quota.project_id)
            project.choices = [(quota.project_id, name)]
            project.disabled = True
        else:
            taken = {each.project_id for each in quotas.list()}
            project.choices = dialogs.pick(
                x for x in projects.choices(request) if x[0] not in taken
            )
        defaults = quotas.defaults()
        for name in "channels", "bindings":
            hint = _("Default: %d") % getattr(defaults, name)
            self.fields[name].widget.attrs["placeholder"] = hint

    def _changes(self) -> dict[str, Any]:
        # A number that is left alone goes on following the default.
        return {
            name: value
            for name, value in self.cleaned_data.items()
            if name in self.changed_data and name not in ("etag", "project_id")
        }

    def clean(self) -> Any:
        is_new = not self.fields["project_id"].disabled
        if is_new and not (self.errors or self._changes()):
            raise forms.ValidationError(
                _("The project has the defaults already. Fill in a field.")
            )
        return super().clean()

    def save(self, client: Client, data: dict[str, Any]) -> str:
        project_id, etag = data["project_id"], data["etag"] or None
        client.quotas.update(project_id, if_match=etag, **self._changes())
        self.saved_id = project_id
        text = _("Saved the quota of %s")
        if all(each.project_id != project_id for each in client.quotas.list()):
            text = _("%s now has the default quota, and so is not listed")
        return str(text % projects.name(self.request, project_id))


class QuotaView(returning.FormView):
    form_class = QuotaForm
    page_title = _("Set Quota")
    submit_label = _("Save")
    explanation = _(
        "-1 means no limit, and an empty number means the default. With "
        "backend CIDRs, the project can offer channels of its own, whose "
        "backends must lie inside them. With servers as backends, it can "
        "offer its own servers."
    )
    rule = "quota:update"
    home = ("admin", "quotas")

    def get_form_kwargs(self) -> dict[str, Any]:
        quota = None
        if project_id := self.kwargs.get("project_id"):
            quota = self.client.quotas.get(project_id)
            self.subject = projects.name(self.request, project_id)
        return {**super().get_form_kwargs(), "quota": quota}
