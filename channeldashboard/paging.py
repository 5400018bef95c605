"""Tables that show one page of a filtered, sorted list, and their tabs."""

from collections.abc import Iterable, Mapping, Sequence
import copy
import types
from typing import Any
import urllib.parse

from django.http import HttpRequest
from django.template import loader
from django.utils.translation import gettext_lazy as _
from horizon import tables, tabs
from horizon.utils import functions
from openstack_dashboard import policy

from channelclient import errors
from channelclient.client import Client
from channelclient.collection import MAX_PAGE, Collection, R
from channeldashboard import api, listing

_PARAMETERS = ("filter", "sort", "show", "marker", "prev_marker")


def _own_copy(shared: Any) -> Any:
    """Copy an action or a column, with the parts that rendering changes."""
    own = copy.copy(shared)
    own.attrs, own.classes = dict(shared.attrs), list(shared.classes)
    # Horizon binds an action's handlers to it as it makes the action.
    for name, value in vars(shared).items():
        if isinstance(value, types.MethodType) and value.__self__ is shared:
            setattr(own, name, types.MethodType(value.__func__, own))
    return own


class PagedTable(tables.DataTable):
    """A table that fetches its own rows, and shares nothing with another.

    Horizon keeps a table's actions, its columns' classes and "has more" on
    the class, where the requests of all users would share them.

    The URL may hold a ``filter``, a column to ``sort`` by (after a dash, to
    descend), a page's marker, or the id of a row to ``show``.
    """

    #: Whether the browser reads the table again every few seconds.
    live = False
    #: Text above the table.
    note = ""
    _earlier = _later = _paged_by_api = _in_order = False

    def __init__(self, request: HttpRequest, *args: Any, **ids: Any) -> None:
        self.base_actions: dict[str, Any] = {
            name: _own_copy(action)
            for name, action in self.base_actions.items()
        }
        self._columns: dict[str, Any] = {
            name: _own_copy(column) for name, column in self._columns.items()
        }
        #: The table's part of the URL's query.
        self.query: dict[str, str] = {}
        super().__init__(request, *args, **ids)
        self._sortable = {
            name: column
            for name, column in self.columns.items()
            if column.sortable and not column.auto
        }
        for column in self._sortable.values():
            # Horizon's script would sort only the page that is shown.
            column.classes.remove("sortable")

    def fetch(self, client: Client) -> Iterable[Any]:
        """Return the whole list, or what :meth:`page` returns.

        Make no API call for each row.
        """
        raise NotImplementedError

    def load(self, client: Client, tab: str) -> None:
        """Fetch the rows that the URL asks for."""
        given, self.query = self.request.GET, {"tab": tab}
        # To open another tab, Horizon appends its name to the page's query.
        if given.getlist("tab")[:1] == [tab]:
            self.query |= {x: given[x] for x in _PARAMETERS if given.get(x)}
        rows = list(self.fetch(client))
        self.data = rows if self._paged_by_api else self._cut(self._sift(rows))

    def page(
        self, collection: Collection[R], order: str, **filters: Any
    ) -> Sequence[R]:
        """Read only one page of a long list, if the API's order will do.

        :param order: the API's sort keys, each with an optional ``:desc``.
        """
        self._in_order = True
        if self.query.keys() & {"filter", "sort", "show"}:
            return list(collection.list(sort=order, **filters))
        self._paged_by_api = True
        after, before = self.query.get("marker"), self.query.get("prev_marker")
        backwards = ",".join(
            key.removesuffix(":desc") if ":" in key else f"{key}:desc"
            for key in order.split(",")
        )
        try:
            page = collection.page(
                limit=self._size,
                marker=before or after,
                sort=backwards if before else order,
                **filters,
            )
        except errors.BadRequest:
            if not (before or after):
                raise
            # The marker has been deleted.
            after = before = None
            page = collection.page(limit=self._size, sort=order, **filters)
        more = page.next_marker is not None
        if before:
            self._earlier, self._later = more, True
            return page.items[::-1]
        self._earlier, self._later = bool(after), more
        return page.items

    @property
    def _size(self) -> int:
        return int(min(functions.get_page_size(self.request), MAX_PAGE))

    @property
    def _sort(self) -> str:
        """The column that orders the rows, after a dash if they descend."""
        asked = self.query.get("sort", "")
        if asked.removeprefix("-") in self._sortable:
            return asked
        return "" if self._in_order else next(iter(self._sortable), "")

    def _sift(self, rows: list[Any]) -> list[Any]:
        words = self.query.get("filter", "")
        rows = listing.matching(rows, list(self._sortable.values()), words)
        if column := self._sortable.get(self._sort.removeprefix("-")):
            # The first two columns name a row, so they settle ties.
            for naming in reversed([*self._sortable.values()][:2]):
                rows = listing.ordered(rows, naming, descending=False)
            return listing.ordered(rows, column, self._sort.startswith("-"))
        return rows

    def _cut(self, rows: list[Any]) -> list[Any]:
        places = {self.get_object_id(row): x for x, row in enumerate(rows)}
        after, before, shown = (
            places.get(self.query.get(name))
            for name in ("marker", "prev_marker", "show")
        )
        if before is not None:
            start = max(before - self._size, 0)
        elif after is not None and after + 1 < len(rows):
            start = after + 1
        else:
            start = (shown or 0) // self._size * self._size
        self._earlier, self._later = start > 0, start + self._size < len(rows)
        return rows[start : start + self._size]

    def _first_page(self, **changes: str) -> str:
        kept = ("tab", "filter", "sort")
        query = {x: self.query[x] for x in kept if x in self.query}
        return urllib.parse.urlencode(query | changes)

    def headers(self) -> list[dict[str, Any]]:
        """Return each column, with its direction and the link to sort by."""
        return [
            {
                "column": column,
                "direction": {name: "asc", f"-{name}": "desc"}.get(self._sort),
                "link": name in self._sortable
                and self._first_page(
                    sort=f"-{name}" if self._sort == name else name
                ),
            }
            for name, column in self.columns.items()
        ]

    def render(self) -> Any:
        context = {"table": self, "hidden_title": True}
        return loader.render_to_string(
            "channels/_table.html", context, self.request
        )

    def get_rows(self) -> list[tables.Row]:
        rows: list[tables.Row] = super().get_rows()
        for row in rows:
            if self.get_object_id(row.datum) == self.query.get("show"):
                row.classes = [*row.classes, "channels-shown"]
        return rows

    def get_empty_message(self) -> Any:
        if "filter" in self.query:
            return _("Nothing matches the filter.")
        return super().get_empty_message()

    def get_full_url(self) -> str:
        return f"{self.request.path}?{urllib.parse.urlencode(self.query)}"

    def has_prev_data(self) -> bool:
        return self._earlier

    def has_more_data(self) -> bool:
        return self._later

    def get_prev_pagination_string(self) -> str:
        return self._first_page(prev_marker=self.get_object_id(self.data[0]))

    def get_pagination_string(self) -> str:
        return self._first_page(marker=self.get_object_id(self.data[-1]))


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
        try:
            table.load(api.client(self.request), self.get_id())
        except errors.ChannelError as error:
            api.report(self.request, error)
            table.data, self._failed = [], True

    def get_context_data(self, request: Any) -> dict[str, Any]:
        context: dict[str, Any] = super().get_context_data(request)
        return context | {"failed": self._failed}


def tab_of(table: type[PagedTable], policy_rule: str) -> type[PagedTab]:
    """Return a table's tab, for those whom a policy rule allows."""

    class Tab(PagedTab):
        name, slug = table._meta.verbose_name, table._meta.name
        rule = policy_rule
        table_classes = (table,)

    return Tab


def index_view(rules: Mapping[type[PagedTable], str]) -> Any:
    """Return a panel's page: a tab for each table, if its rule allows it."""

    class Tabs(tabs.TabGroup):
        slug = "channels"
        tabs = tuple(tab_of(*each) for each in rules.items())

    class IndexView(tabs.TabbedTableView):
        tab_group_class = Tabs
        template_name = "channels/index.html"
        page_title = _("Channels")

    return IndexView.as_view()
