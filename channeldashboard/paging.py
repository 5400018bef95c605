"""Tables that hold one page of a list, and their tabs."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.utils.translation import gettext_lazy as _
from horizon import tables, tabs
from horizon.utils import functions
from openstack_dashboard import policy

from channelclient import errors
from channelclient.client import Client
from channelclient.collection import MAX_PAGE, Collection, R
from channeldashboard import api


class PagedTable(tables.DataTable):
    """A table that fetches its own rows.

    Horizon keeps "has more" on the table's class, where threads share it.
    """

    #: Whether the browser reads the table again every few seconds.
    live = False
    #: The query that selects the table's tab.
    tab_query = ""
    _earlier = _later = False

    def fetch(self, client: Client) -> Sequence[Any]:
        """Return the rows, without making an API call for each."""
        raise NotImplementedError

    def page(
        self, collection: Collection[R], key: str, **filters: Any
    ) -> Sequence[R]:
        """Return the page that the URL asks for, in the order of ``key``."""
        after = self.request.GET.get(self._meta.pagination_param)
        before = self.request.GET.get(self._meta.prev_pagination_param)
        if self.request.GET.get("tab") != self.tab_query.partition("=")[2]:
            after = before = None  # They are another tab's.
        size = min(functions.get_page_size(self.request), MAX_PAGE)
        try:
            page = collection.page(
                limit=size,
                marker=before or after or None,
                sort=f"{key}:desc" if before else key,
                **filters,
            )
        except errors.BadRequest:
            if not (before or after):
                raise
            # The marker has been deleted.
            after = before = None
            page = collection.page(limit=size, sort=key, **filters)
        more = page.next_marker is not None
        if before:
            self._earlier, self._later = more, True
            return page.items[::-1]
        self._earlier, self._later = bool(after), more
        return page.items

    def has_prev_data(self) -> bool:
        return self._earlier

    def has_more_data(self) -> bool:
        return self._later

    def get_prev_pagination_string(self) -> str:
        return f"{self.tab_query}&{super().get_prev_pagination_string()}"

    def get_pagination_string(self) -> str:
        return f"{self.tab_query}&{super().get_pagination_string()}"


class PagedTab(tabs.TableTab):
    """A tab with one table, which is read only when the tab is opened."""

    template_name = "channels/_tab.html"
    preload = False
    #: The policy rule that lets a user see the tab.
    rule: str
    _failed = False

    def allowed(self, request: Any) -> bool:
        return bool(policy.check(api.rule(self.rule), request))

    def load_table_data(self) -> None:
        (table,) = self._tables.values()
        if table.data is not None:
            return
        table.tab_query = self.get_query_string()
        try:
            table.data = list(table.fetch(api.client(self.request)))
        except errors.ChannelError as error:
            api.report(self.request, error)
            table.data, self._failed = [], True

    def get_context_data(self, request: Any) -> dict[str, Any]:
        context: dict[str, Any] = super().get_context_data(request)
        query = request.GET.copy()
        query["tab"] = self.get_id()
        if context["table"].live:
            context["refresh_url"] = f"{request.path}?{query.urlencode()}"
        return context | {"failed": self._failed}


def index_view(rules: Mapping[type[PagedTable], str]) -> Any:
    """Return a panel's page: a tab for each table, if its rule allows it."""

    def tab(table: type[PagedTable]) -> type[PagedTab]:
        class Tab(PagedTab):
            name, slug = table._meta.verbose_name, table._meta.name
            rule = rules[table]
            table_classes = (table,)

        return Tab

    class Tabs(tabs.TabGroup):
        slug = "channels"
        tabs = tuple(map(tab, rules))

    class IndexView(tabs.TabbedTableView):
        tab_group_class = Tabs
        template_name = "channels/index.html"
        page_title = _("Channels")

    return IndexView.as_view()
