"""The panel's tabs."""

from django.utils.translation import gettext_lazy as _
from horizon import tabs

from channeldashboard import paging
from channeldashboard.admin import agents, approvals, channels, quotas, rules


def _tab(table: type[paging.PagedTable], rule: str) -> type[paging.PagedTab]:
    """Make the tab of a table, for those whom a policy rule admits."""
    members = {
        "name": table._meta.verbose_name,
        "slug": table._meta.name,
        "rule": rule,
        "table_classes": (table,),
    }
    return type(f"{table.__name__}Tab", (paging.PagedTab,), members)


class Tabs(tabs.TabGroup):
    slug = "channels"
    tabs = (
        _tab(channels.Channels, "channel:list_all_projects"),
        _tab(channels.Presets, "preset:show"),
        _tab(approvals.Queue, "binding:list_all_projects"),
        _tab(approvals.Bindings, "binding:list_all_projects"),
        _tab(rules.Rules, "rule:show"),
        _tab(quotas.Quotas, "quota:list"),
        _tab(agents.Agents, "agent:show"),
    )


class IndexView(tabs.TabbedTableView):
    tab_group_class = Tabs
    template_name = "channels/index.html"
    page_title = _("Channels")
