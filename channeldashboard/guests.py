"""The guests that a diagnosis can follow, under their servers' names."""

from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext as _
from horizon import exceptions
from openstack_dashboard import policy
from openstack_dashboard.api import base, neutron, nova

from channelclient.resources import Binding
from channeldashboard import api, listing


def of(request: HttpRequest, binding: Binding) -> list[tuple[str, str]]:
    """Return each guest's port id and label, the likeliest to dial first."""
    ports = _ports(request, binding)
    names = server_names(request, binding.project_id) if ports else {}

    def label(port: Any) -> str:
        addresses = ", ".join(ip["ip_address"] for ip in port.fixed_ips)
        name = names.get(port.device_id) or port.name
        return f"{name} ({addresses})" if name else addresses

    def rank(port: Any) -> tuple[Any, ...]:
        return (
            bool(binding.port_ids) and port.id not in binding.port_ids,
            port.device_id != binding.server_id,
            port.device_id not in names,
            port.status != "ACTIVE",
            listing.natural(label(port)),
        )

    return [(port.id, label(port)) for port in sorted(ports, key=rank)]


def _ports(request: HttpRequest, binding: Binding) -> list[Any]:
    if not (
        binding.network_id and base.is_service_enabled(request, "network")
    ):
        return []
    try:
        ports = neutron.port_list(request, network_id=binding.network_id)
    except Exception:
        exceptions.handle(request, _("Unable to retrieve ports."))
        return []
    return [
        port
        for port in ports
        if port.fixed_ips and not port.device_owner.startswith("network:")
    ]


def server_names(request: HttpRequest, project_id: str) -> dict[str, str]:
    """Return the names, by id, of the servers that a project may have."""
    try:
        return {each.id: each.name for each in servers(request, project_id)}
    except Exception:
        exceptions.handle(request, _("Unable to retrieve instances."))
        return {}


def servers(request: HttpRequest, project_id: str) -> list[Any]:
    """Return a project's servers to an admin; to others, their own."""
    if not base.is_service_enabled(request, "compute"):
        return []
    search = {}
    if project_id != request.user.project_id and policy.check(
        api.rule("binding:list_all_projects"), request
    ):
        search = {"all_tenants": True, "project_id": project_id}
    found, _more = nova.server_list(request, search, detailed=False)
    return list(found)
