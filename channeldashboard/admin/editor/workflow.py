"""Creating a channel, from a preset or from scratch, and editing one."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.template import loader
from django.utils import html
from django.utils.translation import gettext_lazy as _
from horizon import workflows
from openstack_dashboard import policy

from channelclient import errors
from channelclient.resources import Channel
from channeldashboard import api, dialogs, form_errors, labels
from channeldashboard.admin import channels, projects, returning
from channeldashboard.admin.editor import checks, documents, servers, steps


class _Step(workflows.Step):
    #: The one protocol that the step applies to, if there is one.
    protocol: str | None = None

    def allowed(self, request: HttpRequest) -> bool:
        fixed = self.workflow.initial.get("protocol")
        return not (fixed and self.protocol) or fixed == self.protocol

    def prepare_action_context(
        self, request: HttpRequest, context: Any
    ) -> documents.Document:
        return dict(self.workflow.initial)


def _step(action: type, protocol: str | None = None) -> type[_Step]:
    members = {"action_class": action, "protocol": protocol}
    return type(f"{action.__name__}Step", (_Step,), members)


class ChannelWorkflow(workflows.Workflow):
    slug = "channel"
    default_steps = (
        _step(steps.General),
        _step(steps.Access),
        _step(steps.Traffic),
        _step(steps.Limits),
        _step(steps.Http, "http"),
        _step(steps.Tls, "http"),
        _step(steps.Rpc, "rpc"),
    )

    def __init__(
        self,
        request: HttpRequest,
        document: documents.Document,
        channel: Channel | None = None,
        notes: str = "",
    ) -> None:
        """:param channel: the one to edit; None to create one."""
        self.initial = documents.flatten(document)
        self._channel = channel
        self.name = _("Create Channel")
        if channel:
            self.name = _("Edit Channel: %s") % channel.name
        elif "name" in document:
            self.name = _("Create Channel: %s preset") % document["name"]
        super().__init__(request)
        self.attrs = {"class": "channels-editor"}
        # Horizon shows a step's help as HTML.
        self.steps[0].help_text = html.escape(notes)
        self.get_step("access").help_text = html.escape(self._shares())
        for step in self.steps:
            self._narrow(step.action.fields)
            self._mark_required(step.action.fields)

    def _shares(self) -> str:
        """Name the projects that a choice of Shared would leave it to."""
        channel = self._channel
        shares = channels.shares(channel) if channel else []
        names = projects.listed(self.request, shares)
        return names and _("When shared, it is open to: %s.") % names

    def _narrow(self, fields: dict[str, forms.Field]) -> None:
        """Leave only the choices that this user has for this channel."""
        fixed = self.initial.get("protocol")
        if fixed and (field := fields.get("protocol")):
            field.choices = [x for x in field.choices if x[0] == fixed]
        if fixed == labels.INBOUND:
            fields.pop("backends", None)
            if self._channel and (field := fields.get("callers")):
                held = self._channel.callers
                field.choices = [x for x in field.choices if x[0] == held]
        elif fixed:
            fields.pop("callers", None)
        if not self.initial.get("signed"):
            fields.pop("unsigned", None)
        if (
            (field := fields.get("visibility"))
            and self.initial.get("visibility") != "public"
            and not policy.check(api.rule("channel:publish"), self.request)
        ):
            field.choices = [x for x in field.choices if x[0] != "public"]

    def _mark_required(self, fields: dict[str, forms.Field]) -> None:
        # Horizon has validated them by now, so this only draws the marks.
        # admin.js hides those that are for another protocol.
        for name in fields.keys() & checks.REQUIRED_FOR.keys():
            protocols = " ".join(checks.REQUIRED_FOR[name])
            fields[name].required = True
            fields[name].widget.attrs["data-required-for"] = protocols

    @property
    def _forms(self) -> list[forms.Form]:
        return [step.action for step in self.steps]

    def _values(self) -> documents.Document:
        return {
            name: value
            for form in self._forms
            for name, value in form.cleaned_data.items()
        }

    def is_valid(self) -> bool:
        values = self._values()
        holders = {x: form for form in self._forms for x in form.fields}
        typed = {
            name
            for name, form in holders.items()
            if values.get(name) != form[name].initial
        }
        for name, advice in checks.faults(values, typed):
            holders[name].add_error(name, advice)
        if (form := holders.get("backends")) and not form.errors:
            owner = (self._channel or self.request.user).project_id
            try:
                form.cleaned_data["backends"] = [
                    servers.resolved(self.request, owner, backend)
                    for backend in values["backends"]
                ]
            except forms.ValidationError as error:
                form.add_error("backends", error)
        return not self._mark_errors()

    def _mark_errors(self) -> bool:
        """Mark the tab of each step that has an error; tell if any has."""
        faulty = [step for step in self.steps if step.action.errors]
        for step in faulty:
            step.has_errors = True
            step.name = loader.render_to_string(
                "channels/admin/_step_with_errors.html", {"name": step.name}
            )
        return bool(faulty)

    def handle(self, request: HttpRequest, context: Any) -> bool:
        try:
            self.object = self._save(self._values())
        except errors.ChannelError as error:
            form_errors.attach(error, self._forms)
            self._mark_errors()
            # Horizon takes this as the sign to show the form again.
            raise forms.ValidationError(str(error)) from error
        return True

    def _save(self, values: documents.Document) -> Channel:
        client = api.client(self.request)
        etag, unsigned = values.pop("etag"), values.pop("unsigned", False)
        wanted, channel = documents.nest(values), self._channel
        if channel is None:
            return client.channels.create(**wanted)
        shown = documents.nest({x: self.initial.get(x) for x in values})
        patch = documents.difference(shown, wanted)
        if unsigned:
            patch["signing_secret"] = None
        http = patch.get("http") or {}
        if http.get("certificate", "") is None:
            http.setdefault("private_key", None)
        tls = http.get("tls") or {}
        if tls.get("client_certificate", "") is None:
            tls.setdefault("client_key", None)
        return client.channels.update(channel.id, if_match=etag, **patch)

    def format_status_message(self, message: str) -> str:
        return str(_("Saved the channel %s") % self.object.name)

    def get_success_url(self) -> str:
        back = returning.destination(self.request)
        return dialogs.showing(
            back or dialogs.tab_url(*_View.home), self.object.id
        )

    def get_absolute_url(self) -> str:
        return str(self.request.get_full_path())


class _View(dialogs.PolicyCheckedView, workflows.WorkflowView):
    workflow_class = ChannelWorkflow
    home = ("admin", "offered")


class CreateView(_View):
    rule = "channel:create"

    def get_workflow(self) -> ChannelWorkflow:
        if "preset_name" not in self.kwargs:
            return ChannelWorkflow(self.request, {})
        preset = self.client.presets.get(self.kwargs["preset_name"])
        named = {"name": preset.name, "description": preset.description}
        return ChannelWorkflow(
            self.request, named | preset.channel, notes=preset.notes
        )


class EditView(_View):
    rule = "channel:update"

    def get_workflow(self) -> ChannelWorkflow:
        channel = self.client.channels.get(self.kwargs["channel_id"])
        document = channel.to_dict() | {"etag": channel.etag}
        return ChannelWorkflow(self.request, document, channel)
