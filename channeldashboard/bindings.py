"""The table of bindings that both panels and the network's tab build on."""

from typing import Any

from django import urls
from django.http import HttpRequest
from django.template import loader
from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.client import Client
from channelclient.resources import Binding
from channeldashboard import actions, api, labels, paging

_STYLES = {
    "ACTIVE": "success",
    "BUILD": "info",
    "PENDING_APPROVAL": "info",
    "DEGRADED": "warning",
    "ERROR": "danger",
    "REJECTED": "danger",
}
_OPERATING_STYLES = {
    "ONLINE": "success",
    "DEGRADED": "warning",
    "OFFLINE": "danger",
}
_IMPAIRED = ("DEGRADED", "OFFLINE")


def place(binding: Binding) -> str:
    """Return the name of a binding's network, or else of its server."""
    return (
        binding.network_name or binding.network_id or binding.server_id or ""
    )


def title(binding: Binding) -> str:
    names = {"channel": binding.channel_name, "network": place(binding)}
    return str(_("%(channel)s on %(network)s") % names)


def summary(binding: Binding) -> str:
    """Return one word for a binding: its status, unless that would mislead."""
    operating = binding.operating_status or ""
    if binding.status == "ACTIVE" and operating in _IMPAIRED:
        return labels.label(labels.OPERATING_STATUSES, operating)
    return labels.label(labels.STATUSES, binding.status)


def operating_status(binding: Binding) -> Any:
    status = binding.operating_status or "UNKNOWN"
    context = {
        "status": labels.label(labels.OPERATING_STATUSES, status),
        "style": _OPERATING_STYLES.get(status, "muted"),
        "detail": binding.operating_status_detail,
    }
    return loader.render_to_string("channels/_operating_status.html", context)


def _status(binding: Binding) -> Any:
    style = _STYLES.get(binding.status, "default")
    if style == "success" and binding.operating_status in _IMPAIRED:
        style = "default"
    context = {
        "status": labels.label(labels.STATUSES, binding.status),
        "style": style,
        "detail": binding.status_detail,
    }
    return loader.render_to_string("channels/_status.html", context)


def _endpoints(binding: Binding) -> Any:
    context = {"endpoints": binding.endpoints}
    return loader.render_to_string("channels/_endpoints.html", context)


def _usage(binding: Binding) -> Any:
    context = {"usage": binding.usage}
    return loader.render_to_string("channels/_usage.html", context)


class Diagnose(actions.OwnedTarget, tables.LinkAction):
    name = "diagnose"
    verbose_name = _("Diagnose")
    policy_rules = api.rule("binding:diagnose")

    def get_link_url(self, binding: Binding) -> str:
        view = f"horizon:{self.table.dashboard}:channels:diagnose"
        return str(urls.reverse(view, args=[binding.id]))


class Unbind(actions.Removal):
    name = "unbind"
    label = _("Unbind")
    done = _("Unbound: %s")
    help_text = _("Open connections are closed at once.")
    icon = "unlink"
    policy_rules = api.rule("binding:delete")

    def get_policy_target(
        self, request: HttpRequest, datum: Binding | None
    ) -> dict[str, str | None]:
        if datum and datum.quota_project_id == request.user.project_id:
            return {"project_id": datum.quota_project_id}
        return super().get_policy_target(request, datum)

    def allowed(self, request: HttpRequest, binding: Binding | None) -> bool:
        return not (
            binding and binding.mandatory and binding.mode == "link_local"
        )

    def apply(self, client: Client, identifier: str) -> None:
        client.bindings.delete(identifier)


class BindingTable(paging.PagedTable):
    live = True
    dashboard = "project"

    channel = tables.Column("channel_name", verbose_name=_("Channel"))
    network = tables.Column(place, verbose_name=_("Network"))
    status = tables.Column(_status, verbose_name=_("Status"))
    operating = tables.Column(
        operating_status, verbose_name=_("Operating Status")
    )
    endpoints = tables.Column(
        _endpoints, verbose_name=_("URL to Dial"), sortable=False
    )
    usage = tables.Column(_usage, verbose_name=_("Usage"), sortable=False)

    def get_object_display(self, binding: Binding) -> str:
        return title(binding)
