"""The panel's tabs, and the one that it adds to a network's page."""

from django.utils.translation import gettext_lazy as _

from channeldashboard import api, paging, usage
from channeldashboard.project import tables

index = paging.index_view(
    {
        tables.Catalogue: "channel:use",
        tables.Bindings: "binding:show",
        usage.Usage: "usage:show",
    }
)


class NetworkTab(paging.PagedTab):
    name = _("Channels")
    slug = "channels"
    rule = "binding:show"
    permissions = api.PERMISSIONS
    table_classes = (tables.NetworkBindings,)
