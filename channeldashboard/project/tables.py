"""The catalogue, the project's bindings, and those of one network."""

import collections
from collections.abc import Sequence
from typing import Any

from django import urls
from django.http import HttpRequest
from django.template import loader
from django.utils.translation import gettext_lazy as _
from horizon import tables
from openstack_dashboard import policy

from channelclient import errors
from channelclient.client import Client
from channelclient.resources import Binding, Channel, Network
from channeldashboard import actions, api, bindings, catalogue, connections
from channeldashboard.inbound import ingress, targets
from channeldashboard.project import availability

#: How many of a channel's networks the catalogue names.
_NAMED = 5


class Bind(actions.Dialog):
    name = "bind"
    verbose_name = _("Bind")
    url = "horizon:project:channels:bind"
    policy_rules = api.rule("binding:create")

    def get_policy_target(
        self, request: HttpRequest, datum: Any
    ) -> dict[str, str | None]:
        return {"project_id": request.user.project_id}

    def allowed(self, request: HttpRequest, channel: Channel) -> bool:
        return availability.on_offer(channel, request.user.project_id)


class BindHere(actions.Dialog):
    name = "bind"
    verbose_name = _("Bind Channel")
    icon = "link"
    policy_rules = api.rule("binding:create")

    def get_policy_target(
        self, request: HttpRequest, datum: Any
    ) -> dict[str, str | None]:
        return super().get_policy_target(request, self.table.subject)

    def allowed(self, request: HttpRequest, datum: None) -> bool:
        return bool(self.table.subject and not self.table.subject.read_only)

    def get_link_url(self, datum: None = None) -> str:
        view = "horizon:project:channels:bind_network"
        return str(urls.reverse(view, args=[self.table.kwargs["network_id"]]))


class SwitchMode(actions.Dialog):
    name = "switch"
    verbose_name = _("Switch Mode")
    policy_rules = api.rule("binding:update")

    def allowed(self, request: HttpRequest, binding: Binding) -> bool:
        return bool(binding.network_id) and not (
            binding.read_only or binding.decision == "rejected"
        )

    def get_link_url(self, binding: Binding) -> str:
        ids = {"binding_id": binding.id}
        if "network_id" in self.table.kwargs:
            ids["network_id"] = self.table.kwargs["network_id"]
        return str(urls.reverse("horizon:project:channels:switch", kwargs=ids))


_ROW_ACTIONS = (
    bindings.Diagnose,
    ingress.AllowConnections,
    SwitchMode,
    bindings.Unbind,
)


class _Row(tables.Row):
    def can_be_selected(self, binding: Binding) -> bool:
        return binding.removable


def _bindings(request: HttpRequest, client: Client) -> list[Binding]:
    """Return those of the project's networks, servers and channels."""
    if policy.check(api.rule("binding:list_all_projects"), request):
        return list(client.bindings.list(project_id=request.user.project_id))
    return list(client.bindings.list())


class _OpenOn(tables.Column):
    def get_raw_data(self, channel: Channel) -> Any:
        found = self.table.bound[channel.id]
        named = [
            (bindings.place(each), bindings.summary(each))
            for each in found[:_NAMED]
        ]
        context = {"networks": named, "others": len(found[_NAMED:])}
        return loader.render_to_string("channels/_networks.html", context)


class Catalogue(catalogue.ChannelTable):
    networks = _OpenOn("networks", verbose_name=_("Networks"))

    class Meta:
        name = "catalogue"
        verbose_name = _("Catalogue")
        row_actions = (Bind, targets.ShowTargets, connections.ShowConnections)

    def fetch(self, client: Client) -> Sequence[Channel]:
        channels = list(client.channels.list(enabled=True))
        self.bound = collections.defaultdict(list)
        own = self.request.user.project_id
        for binding in _bindings(self.request, client):
            if binding.project_id == own or binding.read_only:
                self.bound[binding.channel_id].append(binding)
        return channels


class Bindings(bindings.BindingTable):
    class Meta:
        name = "bindings"
        verbose_name = _("Bindings")
        table_actions = (bindings.Unbind,)
        row_actions = _ROW_ACTIONS
        row_class = _Row

    def fetch(self, client: Client) -> Sequence[Binding]:
        return _bindings(self.request, client)


class NetworkBindings(bindings.BindingTable):
    subject: Network | None = None

    class Meta:
        name = "channel_bindings"
        verbose_name = _("Channels")
        columns = ("channel", "status", "operating", "endpoints", "usage")
        table_actions = (BindHere, bindings.Unbind)
        row_actions = _ROW_ACTIONS
        row_class = _Row

    def fetch(self, client: Client) -> Sequence[Binding]:
        try:
            self.subject = client.networks.get(self.kwargs["network_id"])
        except errors.NotFound:
            self.note = _(
                "Another project owns this network, and chooses its channels. "
                "They are listed here once you have an instance on it."
            )
            return []
        if self.subject.read_only:
            self.note = _(
                "Another project owns this network, and chooses its channels. "
                "You can diagnose them for your instances."
            )
        return list(client.bindings.list(network_id=self.subject.id))
