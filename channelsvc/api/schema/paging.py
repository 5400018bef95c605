"""Query strings: pages, sort orders and filters."""

from collections.abc import Callable, Iterable, Sequence
import operator
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic
from pydantic import AfterValidator, Field
import sqlalchemy as sa

from channelsvc.api.schema import caseless, limits
from channelsvc.model import errors, text
from channelsvc.model.base import Model, Since, quote

Item = TypeVar("Item")
#: The sort keys that channels, bindings and rules all have.
KEYS = "created_at", "updated_at", "id"
_EVERY_ROW = sa.true()

Text = Annotated[str, Field(max_length=255), AfterValidator(text.printable)]
_Tags = Annotated[str, Field(max_length=4096), AfterValidator(text.printable)]


class Query(Model):
    """A query string. Its values arrive as text, so they are converted."""

    model_config = pydantic.ConfigDict(strict=False)


def only(which: str) -> Any:
    """Return an optional filter, described as "Only <which>."."""
    return Field(None, description=f"Only {which}.")


class Page(Query):
    """A list's query. A field that is named like a column filters by it."""

    #: Columns with no nulls. The first is the default order.
    SORT_KEYS: ClassVar[tuple[str, ...]]
    #: The text that ``search`` looks in. From microversion 1.1 each is a sort
    #: key too, and sorts without regard to case.
    NAMES: ClassVar[tuple[str, ...]] = ("name",)
    #: The ids that ``search`` may be the start of.
    IDS: ClassVar[tuple[str, ...]] = ("id",)

    limit: int = Field(
        default=limits.PAGE_SIZE,
        ge=1,
        le=limits.PAGE_SIZE,
        description="The most items to return.",
    )
    marker: Text | None = Field(
        default=None, description="The id of the previous page's last item."
    )
    sort: Text | None = Field(
        default=None,
        description="Keys with commas between them, each with an optional "
        ":asc or :desc.",
    )
    search: Annotated[Text | None, Since("1.1")] = Field(
        default=None,
        description="Only items with this text in a name, in any case, or "
        f"with an id that starts with these {caseless.ID_PREFIX} or more "
        "characters.",
    )

    _version: str = "1.0"

    def model_post_init(self, context: Any) -> None:
        """:param context: the request's microversion."""
        self._version = context or self._version

    @classmethod
    def sort_keys(cls, version: str) -> tuple[str, ...]:
        """Return the keys that a microversion has."""
        if version == "1.0":
            return cls.SORT_KEYS
        return tuple(dict.fromkeys(cls.SORT_KEYS + cls.NAMES))

    def fetch(
        self,
        connection: sa.Connection,
        table: sa.FromClause,
        find: Callable[[sa.Connection, sa.Select[Any]], list[Item]],
        visible: sa.ColumnElement[bool] = _EVERY_ROW,
        *filters: sa.ColumnElement[bool],
        **related: sa.ColumnElement[Any],
    ) -> tuple[list[Item], str | None]:
        """Return a page, and the marker of the next one if there is one.

        :param related: those of ``NAMES`` that other tables hold.
        """
        identity = table.c.get("id", next(iter(table.primary_key), None))
        assert identity is not None
        columns = dict(table.c.items()) | related
        order = self._order(identity.name)
        query = table.select().where(visible, *filters)
        for name, value in self:
            if value is not None and name in table.c:
                query = query.where(table.c[name] == value)
        by_name = self._version != "1.0" and any(
            x in order for x in self.NAMES
        )
        needed = [*order, *(self.NAMES + self.IDS if self.search else ())]
        keys = [columns[name].label(name) for name in dict.fromkeys(needed)]
        last = self._marked(
            connection, sa.select(*keys).where(visible), identity
        )
        if self.search or by_name:
            rows = connection.execute(query.with_only_columns(*keys))
            ids = self._choose(rows.mappings(), order, identity.name, last)
            found = {
                getattr(item, identity.name): item
                for item in find(
                    connection, table.select().where(identity.in_(ids))
                )
            }
            items = [found[each] for each in ids]
        else:
            # Seeking to the marker, unlike OFFSET, costs every page the same.
            by = {columns[name]: down for name, down in order.items()}
            if last is not None:
                query = query.where(_after(by, [last[x] for x in order]))
            query = query.order_by(*(x.desc() if by[x] else x for x in by))
            items = find(connection, query.limit(self.limit + 1))
        if len(items) <= self.limit:
            return items, None
        return items[:-1], getattr(items[-2], identity.name)

    def _marked(
        self,
        connection: sa.Connection,
        query: sa.Select[Any],
        identity: sa.ColumnElement[Any],
    ) -> caseless.Row | None:
        """Return the row that the marker names, if there is a marker."""
        if self.marker is None:
            return None
        marker = self.marker.lower() if identity.name == "id" else self.marker
        rows = connection.execute(query.where(identity == marker))
        if (last := rows.mappings().first()) is None:
            raise errors.Invalid(
                f"marker: {quote(self.marker)} is not in this list; it "
                "may have been deleted, so start from the first page"
            )
        return last

    def _choose(
        self,
        rows: Iterable[caseless.Row],
        order: dict[str, bool],
        identity: str,
        last: caseless.Row | None,
    ) -> list[str]:
        """Search and sort; return the ids of a page, and one more."""
        kept = [last] if last else []
        kept += (
            row
            for row in rows
            if not (last and last[identity] == row[identity])
            and (
                not self.search
                or caseless.matches(
                    self.search,
                    (row[name] for name in self.NAMES),
                    (row[name] for name in self.IDS),
                )
            )
        )
        # Hosts' names and projects' ids may differ in nothing but case.
        kept.sort(key=operator.itemgetter(identity), reverse=order[identity])
        caseless.sort(kept, order)
        ids = [row[identity] for row in kept]
        start = ids.index(last[identity]) + 1 if last else 0
        return ids[start : start + self.limit + 1]

    def _order(self, identity: str) -> dict[str, bool]:
        """Return each key to sort by, and whether it descends."""
        order: dict[str, bool] = {}
        known = self.sort_keys(self._version)
        for part in (self.sort or known[0]).split(","):
            key, _, direction = part.strip().lower().partition(":")
            if key not in known or direction not in ("", "asc", "desc"):
                raise errors.Invalid(
                    f"sort: {quote(part)} is not KEY, KEY:asc or KEY:desc "
                    f"with one of the keys {', '.join(known)}"
                )
            order.setdefault(key, direction == "desc")
        order.setdefault(identity, direction == "desc")
        return order


def _after(
    order: dict[sa.ColumnElement[Any], bool], last: Sequence[Any]
) -> sa.ColumnElement[bool]:
    condition: sa.ColumnElement[bool] = sa.false()
    for (key, down), value in reversed(
        list(zip(order.items(), last, strict=True))
    ):
        # "a >= x and (a > x or ...)" gives the planner a range to seek in.
        condition = (key <= value if down else key >= value) & (
            (key < value if down else key > value) | condition
        )
    return condition


def _tags(alias: str, effect: str) -> Any:
    return Field(None, alias=alias, description=f"{effect} of these tags.")


class OwnedPage(Page):
    """A page of a project's objects. Each tag filter is a comma list."""

    tags: _Tags | None = _tags("tags", "Only items with all")
    tags_any: _Tags | None = _tags("tags-any", "Only items with one")
    not_tags: _Tags | None = _tags("not-tags", "Leave out items with all")
    not_tags_any: _Tags | None = _tags(
        "not-tags-any", "Leave out items with one"
    )
    name: Text | None = only("this name")
    project_id: text.ProjectId | None = only("those that this project owns")

    def tag_filters(
        self, owner: sa.Column[str]
    ) -> list[sa.ColumnElement[bool]]:
        """:param owner: the column of the tag table that holds the id."""
        tag = owner.table.c.tag
        (reference,) = owner.foreign_keys

        def having(listed: str, every: bool) -> sa.ColumnElement[bool]:
            wanted = sorted(set(listed.split(",")))
            least = len(wanted) if every else 1
            return reference.column.in_(
                sa.select(owner)
                .where(tag.in_(wanted))
                .group_by(owner)
                .having(sa.func.count(tag.distinct()) >= least)
            )

        return [
            having(listed, every) if keep else ~having(listed, every)
            for listed, every, keep in (
                (self.tags, True, True),
                (self.tags_any, False, True),
                (self.not_tags, True, False),
                (self.not_tags_any, False, False),
            )
            if listed
        ]
