"""The page that lists an inbound channel's targets, and how to dial them."""

from collections.abc import Sequence
import functools
from typing import Any

from django.http import HttpRequest
from django.template import loader
from django.utils.translation import gettext_lazy as _
from horizon import tables, tabs

from channelclient import ingress
from channelclient.client import Client
from channelclient.resources import Channel, Target
from channeldashboard import api, dialogs, guests, paging
from channeldashboard.inbound import callers


class ShowTargets(tables.LinkAction):
    name = "targets"
    verbose_name = _("Targets")
    url = "horizon:project:channels:targets"
    policy_rules = api.rule("channel:use")

    def allowed(self, request: HttpRequest, channel: Channel) -> bool:
        return channel.direction == "inbound"


def _connect(channel: Channel, target: Target) -> str:
    guest = f"--port {target.port_id}"
    if target.instance_id:
        guest = f"--server {target.instance_id}"
    line = f"openstack channel connect {channel.id} {guest}"
    port = 22 if 22 in channel.ports else channel.ports[0]
    if len(channel.ports) > 1:
        line += f" --guest-port {port}"
    if port == 22:
        host = target.instance_id or target.port_id
        return f"ssh -o ProxyCommand='{line}' {host}"
    return f"{line} --listen {port if port > 1023 else 10000 + port}"


class _Server(tables.Column):
    def get_raw_data(self, target: Target) -> str | None:
        name: str | None = self.table.server_names.get(target.instance_id)
        return name or target.instance_id


class _Network(tables.Column):
    def get_raw_data(self, target: Target) -> str:
        name: str | None = self.table.network_names.get(target.network_id)
        return name or target.network_id


class _Command(tables.Column):
    def get_raw_data(self, target: Target) -> Any:
        text = _connect(self.table.kwargs["channel"], target)
        return loader.render_to_string("channels/_copy.html", {"text": text})


class Targets(paging.PagedTable):
    server = _Server("instance_id", verbose_name=_("Instance"))
    address = tables.Column("ip_address", verbose_name=_("IP Address"))
    network = _Network("network_id", verbose_name=_("Network"))
    project = tables.Column("project_id", verbose_name=_("Project ID"))
    command = _Command("port_id", verbose_name=_("To Connect"), sortable=False)

    class Meta:
        name = "targets"
        verbose_name = _("Targets")

    @functools.cached_property
    def server_names(self) -> dict[str, str]:
        return guests.server_names(self.request, self.request.user.project_id)

    def fetch(self, client: Client) -> Sequence[Target]:
        channel_id = self.kwargs["channel"].id
        self.network_names = {
            each.network_id: each.network_name
            for each in client.bindings.list(channel_id=channel_id)
        }
        return list(client.channels.targets(channel_id).list())

    def get_object_id(self, target: Target) -> str:
        return target.port_id

    def get_empty_message(self) -> Any:
        if "filter" in self.query:
            return super().get_empty_message()
        return _(
            "There is no guest that you may dial. The channel must be bound "
            "to its network, and you must be one of the callers."
        )


class _Tabs(tabs.TabGroup):
    slug = "channels"
    tabs = (paging.tab_of(Targets, "channel:use"),)


class TargetsView(dialogs.ChannelTabsView):
    tab_group_class = _Tabs
    template_name = "channels/targets.html"
    page_title = _("Targets of {{ channel.name }}")
    rule = "channel:use"
    home = ("project", "catalogue")

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        context: dict[str, Any] = super().get_context_data(**given)
        channel = self._channel
        proxy = self.client.version().proxy_url
        rules = ingress.rules(channel.ports, [ingress.LINK_LOCAL])
        inventory = f"openstack channel target list {channel.id} --ansible"
        ways = [
            (_("HTTP proxy"), proxy),
            (
                _("Prometheus discovery"),
                f"{(proxy or '').rstrip('/')}/v1/channels/{channel.id}"
                "/prometheus",
            ),
            (_("Ansible inventory"), inventory),
            (
                _("Security group rule"),
                " && ".join(ingress.command(x, "GROUP") for x in rules),
            ),
        ]
        return context | {
            "who": callers.who(self.request, channel),
            "ways": ways,
        }
