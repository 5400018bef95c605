"""The table of bindings that both panels and the network's tab build on."""

from collections.abc import Iterator
from typing import Any

from django import urls
from django.http import HttpRequest
from django.template import loader
from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.client import Client
from channelclient.resources import Binding
from channeldashboard import (
    actions,
    api,
    catalogue,
    columns,
    labels,
    paging,
    wording,
)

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
#: How many of a long list of URLs are shown unfolded.
_URLS = 2

_NO_REASON = _("The channel's owner gave no reason.")
_OPT_OUT = _(
    "Unbinding what a rule wants is a lasting opt-out: no rule will bind the "
    "channel to that network until you bind it again or an admin undoes it."
)
_REQUIRED = _(
    "A binding that a rule requires only gives up its port: the channel "
    "stays bound, on the link-local address."
)
_KEPT = _(
    "its port is removed, but a mandatory rule keeps the channel bound, on "
    "the link-local address."
)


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
        "backends": binding.backends,
        "up": sum(backend.healthy for backend in binding.backends),
    }
    return loader.render_to_string("channels/_operating_status.html", context)


def _marks(binding: Binding) -> Iterator[tuple[str, str]]:
    """Yield an icon and a phrase for each thing that is special about it."""
    if binding.mandatory:
        yield "lock", _("Required by a rule")
    elif binding.rule_id:
        yield "magic", _("Made by a rule")
    if binding.read_only:
        yield "eye", _("Read-only: another project's network")
    elif binding.mode == "port":
        yield "plug", _("Its port blocks deleting the network")


class _Status(tables.Column):
    def get_raw_data(self, binding: Binding) -> Any:
        style = _STYLES.get(binding.status, "default")
        if style == "success" and binding.operating_status in _IMPAIRED:
            style = "default"
        lines = [wording.of_binding(binding.status_detail)]
        if binding.decision == "rejected":
            reason = binding.rejection_reason
            lines = [_("Reason: %s") % reason if reason else _NO_REASON]
            if binding.project_id == self.table.request.user.project_id:
                lines.append(_("To ask again, unbind it and bind it again."))
        context = {
            "status": labels.label(labels.STATUSES, binding.status),
            "style": style,
            "lines": filter(None, lines),
            "marks": _marks(binding),
        }
        return loader.render_to_string("channels/_status.html", context)


def _endpoints(binding: Binding) -> Any:
    if binding.callers:
        first = catalogue.service("tcp", binding.guest_ports, "inbound")
        if binding.sources:
            words = {"service": first, "sources": ", ".join(binding.sources)}
            first = _("%(service)s, from %(sources)s") % words
        return columns.folded([first, labels.who_may_call(binding.callers)], 2)
    lines = [
        loader.render_to_string("channels/_endpoint.html", {"text": url})
        for url in binding.endpoints
    ]
    return columns.folded(lines, _URLS)


def _usage(binding: Binding) -> Any:
    if binding.read_only:
        return None  # It is for the network's project to see.
    context = {"usage": binding.usage}
    return loader.render_to_string("channels/_usage.html", context)


class Diagnose(tables.LinkAction):
    """For every row: whoever is listed a binding may diagnose it."""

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
        """Also have the confirmation say what rules make of it."""
        rows = [binding] if binding else self.table.data
        rows = [each for each in rows if each.removable]
        notes = [type(self).help_text]
        if any(each.mandatory for each in rows):
            notes.append(_REQUIRED)
        if any(
            (each.rule_id or each.wanted_by_rule) and not each.mandatory
            for each in rows
        ):
            notes.append(_OPT_OUT)
        self.help_text = " ".join(map(str, notes))
        return bool(rows)

    def apply(self, client: Client, identifier: str) -> str | None:
        return str(_KEPT) if client.bindings.unbind(identifier) else None


class BindingTable(paging.PagedTable):
    live = True
    dashboard = "project"

    channel = tables.Column("channel_name", verbose_name=_("Channel"))
    network = tables.Column(place, verbose_name=_("Network"))
    status = _Status("status", verbose_name=_("Status"))
    operating = tables.Column(
        operating_status, verbose_name=_("Operating Status")
    )
    endpoints = tables.Column(
        _endpoints, verbose_name=_("URL to Dial"), sortable=False
    )
    usage = tables.Column(_usage, verbose_name=_("Usage"), sortable=False)

    def get_object_display(self, binding: Binding) -> str:
        return title(binding)
