"""The page that draws the hops from a guest to a backend."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from horizon import exceptions, views
from openstack_dashboard.api import base, neutron

from channelclient.resources import Binding
from channeldashboard import bindings, dialogs, labels

_LOOKS = {
    "passed": ("success", "check-circle"),
    "warning": ("warning", "exclamation-triangle"),
    "failed": ("danger", "times-circle"),
}


class DiagnosisView(dialogs.PolicyCheckedView, views.HorizonTemplateView):
    template_name = "channels/diagnosis.html"
    page_title = _("Diagnose {{ subject }}")
    rule = "binding:diagnose"
    home = ("project", "bindings")

    def get_context_data(self, binding_id: str) -> dict[str, Any]:
        port_id = self.request.GET.get("port_id") or None
        binding = self.client.bindings.get(binding_id)
        diagnosis = self.client.bindings.diagnose(binding_id, port_id=port_id)
        hops = []
        for hop in diagnosis.hops:
            style, icon = _LOOKS.get(hop.result, ("muted", "minus-circle"))
            shown = {
                "title": labels.label(labels.HOPS, hop.name),
                "result_label": labels.label(labels.RESULTS, hop.result),
                "style": style,
                "icon": icon,
                "at_fault": hop.name == diagnosis.fault,
            }
            hops.append(hop.to_dict() | shown)
        context: dict[str, Any] = super().get_context_data(
            subject=bindings.title(binding),
            hops=hops,
            operating_status=bindings.operating_status(binding),
            fault=diagnosis.fault
            and labels.label(labels.HOPS, diagnosis.fault),
            guests=self._guests(binding),
            port_id=port_id,
            back_url=self.get_success_url(),
        )
        return context

    def _guests(self, binding: Binding) -> list[tuple[str, str]]:
        """Return the id and a label of each port that a guest may be on."""
        request = self.request
        if not (
            binding.network_id and base.is_service_enabled(request, "network")
        ):
            return []
        try:
            ports = neutron.port_list(request, network_id=binding.network_id)
        except Exception:
            exceptions.handle(request, _("Unable to retrieve ports."))
            return []
        guests = []
        for port in ports:
            if port.fixed_ips and not port.device_owner.startswith("network:"):
                addresses = (ip["ip_address"] for ip in port.fixed_ips)
                guests.append((port.id, " ".join([*addresses, port.name])))
        return guests
