"""The dialogs that reject bindings, and that approve a rejected one."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import messages

from channelclient import errors
from channelclient.client import Client
from channelclient.resources import Binding
from channeldashboard import api, bindings, dialogs, fields, labels
from channeldashboard.admin import projects, returning


def standing(binding: Binding) -> str:
    """Say what has been decided about a binding."""
    if binding.rejection_reason:
        return str(_("Rejected: %s") % binding.rejection_reason)
    return labels.label(labels.DECISIONS, binding.decision)


class _DecisionForm(dialogs.Form):
    """Decides about each binding, if it is still as the dialog showed it."""

    revisions = fields.Words()
    #: The message for the bindings that it decided about.
    done: str

    def __init__(
        self, request: HttpRequest, chosen: Sequence[Binding], **options: Any
    ) -> None:
        super().__init__(request, **options)
        self._chosen = {f"{x.id}:{x.revision}": x for x in chosen}
        self.fields["revisions"].widget = forms.HiddenInput()
        self.initial = {"revisions": list(self._chosen)}

    def decide(self, client: Client, binding: Binding) -> None:
        raise NotImplementedError

    def _renew(self) -> None:
        """Have the next submission be about the bindings as they are now."""
        self.data: Any = self.data.copy()
        self.data["revisions"] = ",".join(self._chosen)

    def clean(self) -> Any:
        seen = self.cleaned_data.get("revisions", ())
        if changed := [
            x for key, x in self._chosen.items() if key not in seen
        ]:
            self._renew()
            raise forms.ValidationError(
                _(
                    "Nothing was done, as someone else has changed %s. Check "
                    "the list, and send the form again if you still mean to."
                )
                % ", ".join(map(bindings.title, changed))
            )
        return super().clean()

    def save(self, client: Client, data: dict[str, Any]) -> str:
        decided: list[str] = []
        for binding in self._chosen.values():
            try:
                self.decide(client, binding)
            except errors.ChannelError as error:
                if not decided:
                    raise
                reason = api.explain(error)
                words = {"name": bindings.title(binding), "reason": reason}
                messages.error(self.request, _("%(name)s: %(reason)s") % words)
            else:
                decided.append(bindings.title(binding))
        return self.done % ", ".join(decided)


class _RejectForm(_DecisionForm):
    # The API checks the length. A browser would cut a pasted text short.
    reason = fields.Text(1, label=_("Reason"))
    done = _("Rejected: %s")

    def decide(self, client: Client, binding: Binding) -> None:
        reason = self.cleaned_data["reason"] or None
        client.bindings.reject(
            binding.id, revision=binding.revision, reason=reason
        )


class _ApproveForm(_DecisionForm):
    done = _("Approved: %s")

    def decide(self, client: Client, binding: Binding) -> None:
        client.bindings.approve(binding.id, revision=binding.revision)


class _DecisionView(returning.FormView):
    """Acts on the bindings that the URL names, each as an ``id``."""

    template_name = "channels/admin/decision.html"
    rule = "binding:approve"
    home = ("admin", "approvals")

    def get_form_kwargs(self) -> dict[str, Any]:
        ids = dict.fromkeys(self.request.GET.getlist("id"))
        if not ids:
            raise errors.ChannelError(_("Tick the bindings first."))
        self._chosen = [self.client.bindings.get(each) for each in ids]
        if len(ids) == 1:
            self.subject = bindings.title(self._chosen[0])
        return {**super().get_form_kwargs(), "chosen": self._chosen}

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        context = super().get_context_data(**given)
        context["bindings"] = [
            {
                "title": bindings.title(binding),
                "project": projects.name(self.request, binding.project_id),
                "standing": standing(binding),
            }
            for binding in self._chosen
        ]
        return context


class RejectView(_DecisionView):
    form_class = _RejectForm
    page_title = submit_label = _("Reject")
    explanation = _(
        "The network's project sees the reason, and how to ask again. Open "
        "connections are closed at once."
    )


class ApproveView(_DecisionView):
    form_class = _ApproveForm
    page_title = submit_label = _("Approve")
    explanation = _("This takes back the rejection, and opens the channel.")
