"""The page that draws the hops from a guest to a backend."""

import collections
from typing import Any

from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext
from horizon import views

from channelclient.resources import Diagnosis, Hop
from channeldashboard import bindings, dialogs, guests, labels, wording

_LOOKS = {
    "passed": ("success", "check-circle"),
    "warning": ("warning", "exclamation-triangle"),
    "failed": ("danger", "times-circle"),
}


def _headline(diagnosis: Diagnosis) -> tuple[str, str]:
    """Return a style and a summary, which is good news only if all is."""
    results = collections.Counter(hop.result for hop in diagnosis.hops)
    doubts = []
    if (count := results["failed"] - 1) > 0:
        text = ngettext("%d more fails.", "%d more fail.", count)
        doubts.append(text % count)
    if count := results["warning"]:
        text = ngettext(
            "%d hop has a warning.", "%d hops have warnings.", count
        )
        doubts.append(text % count)
    if count := results["unchecked"]:
        text = ngettext(
            "%d hop was not checked.", "%d hops were not checked.", count
        )
        doubts.append(text % count)
    if diagnosis.fault:
        fault = labels.label(labels.HOPS, diagnosis.fault)
        first = _("The first hop that fails: %s.") % fault
        return "danger", " ".join([first, *doubts])
    if doubts:
        return "warning", " ".join([*doubts, str(_("The others pass."))])
    return "success", str(_("Every hop passes."))


def _drawn(hop: Hop, fault: str | None) -> dict[str, Any]:
    style, icon = _LOOKS.get(hop.result, ("muted", "minus-circle"))
    return hop.to_dict() | {
        "title": labels.label(labels.HOPS, hop.name),
        "result_label": labels.label(labels.RESULTS, hop.result),
        "detail": wording.of_binding(hop.detail),
        "remedy": wording.of_binding(hop.remedy),
        "style": style,
        "icon": icon,
        "at_fault": hop.name == fault,
    }


class DiagnosisView(dialogs.PolicyCheckedView, views.HorizonTemplateView):
    template_name = "channels/diagnosis.html"
    page_title = _("Diagnose {{ subject }}")
    rule = "binding:diagnose"
    home = ("project", "bindings")

    def get_context_data(self, binding_id: str) -> dict[str, Any]:
        binding = self.client.bindings.get(binding_id)
        choices = guests.of(self.request, binding)
        port_id = self.request.GET.get(
            "port_id", choices[0][0] if choices else ""
        )
        if port_id and port_id not in dict(choices):
            choices.append((port_id, port_id))
        if choices and not binding.read_only:
            choices.append(("", _("None: skip the guest's own hops")))
        diagnosis = self.client.bindings.diagnose(
            binding_id, port_id=port_id or None
        )
        style, headline = _headline(diagnosis)
        context: dict[str, Any] = super().get_context_data(
            subject=bindings.title(binding),
            style=style,
            headline=headline,
            hops=[_drawn(hop, diagnosis.fault) for hop in diagnosis.hops],
            operating_status=bindings.operating_status(binding),
            guests=choices,
            port_id=port_id,
            back_url=dialogs.tab_url(*self.home, show=binding.id),
        )
        return context
