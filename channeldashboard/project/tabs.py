"""The panel's tabs, and the one that it adds to a network's page."""

from django.utils.translation import gettext_lazy as _
from horizon import tabs

from channeldashboard import api, paging
from channeldashboard.project import tables


class CatalogueTab(paging.PagedTab):
    name = _("Catalogue")
    slug = "catalogue"
    rule = "channel:use"
    table_classes = (tables.Catalogue,)


class BindingsTab(paging.PagedTab):
    name = _("Bindings")
    slug = "bindings"
    rule = "binding:show"
    table_classes = (tables.Bindings,)


class NetworkTab(paging.PagedTab):
    name = _("Channels")
    slug = "channels"
    rule = "binding:show"
    permissions = api.PERMISSIONS
    table_classes = (tables.NetworkBindings,)


class Tabs(tabs.TabGroup):
    slug = "channels"
    tabs = (CatalogueTab, BindingsTab)


class IndexView(tabs.TabbedTableView):
    tab_group_class = Tabs
    template_name = "channels/index.html"
    page_title = _("Channels")
