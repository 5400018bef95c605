"""The page's tabs, most of them the panel's tables narrowed to the channel."""

from typing import Any

from django import urls
from django.utils.translation import gettext_lazy as _
from horizon import tabs
from openstack_dashboard import policy

from channeldashboard import api, connections, dialogs, paging
from channeldashboard.admin import approvals, opt_outs, returning, rules
from channeldashboard.admin.channel_page import settings, shares


class _Tabs(tabs.TabGroup):
    slug = "channels"
    tabs = (
        settings.SettingsTab,
        paging.tab_of(shares.Shares, "channel:list_all_projects"),
        paging.tab_of(rules.Rules, "rule:show"),
        paging.tab_of(opt_outs.OptOuts, "opt_out:list_all_projects"),
        paging.tab_of(approvals.Bindings, "binding:list_all_projects"),
        *connections.TABS,
    )


class ChannelView(dialogs.ChannelTabsView):
    tab_group_class = _Tabs
    template_name = "channels/admin/channel.html"
    page_title = _("Channel {{ channel.name }}")
    rule = "channel:list_all_projects"
    home = ("admin", "offered")

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        context: dict[str, Any] = super().get_context_data(**given)
        channel, request = self._channel, self.request
        target = {"project_id": channel.project_id}
        if policy.check(api.rule("channel:update"), request, target):
            context["edit_url"] = returning.link(
                urls.reverse("horizon:admin:channels:edit", args=[channel.id]),
                f"{request.path}?tab=channels__settings",
            )
        return context
