"""Query strings: pages, sort orders and filters."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic
from pydantic import AfterValidator, Field
import sqlalchemy as sa

from channelsvc.api.schema import limits
from channelsvc.model import errors, text
from channelsvc.model.base import Model, quote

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

    def fetch(
        self,
        connection: sa.Connection,
        table: sa.Table,
        find: Callable[[sa.Connection, sa.Select[Any]], list[Item]],
        visible: sa.ColumnElement[bool] = _EVERY_ROW,
        *filters: sa.ColumnElement[bool],
    ) -> tuple[list[Item], str | None]:
        """Return a page, and the marker of the next one if there is one.

        It seeks to the marker instead of using OFFSET, so that every page
        costs the same.
        """
        (identity,) = table.primary_key
        order = self._order(table, identity)
        query = table.select().where(visible, *filters)
        for name, value in self:
            if value is not None and name in table.c:
                query = query.where(table.c[name] == value)
        if self.marker is not None:
            marker = (
                self.marker.lower() if identity.name == "id" else self.marker
            )
            last = connection.execute(
                sa.select(*order).where(visible, identity == marker)
            ).first()
            if last is None:
                raise errors.Invalid(
                    f"marker: {quote(self.marker)} is not in this list; it "
                    "may have been deleted, so start from the first page"
                )
            query = query.where(_after(order, last))
        keys = (key.desc() if down else key for key, down in order.items())
        items = find(connection, query.order_by(*keys).limit(self.limit + 1))
        if len(items) <= self.limit:
            return items, None
        return items[:-1], getattr(items[-2], identity.name)

    def _order(
        self, table: sa.Table, identity: sa.Column[Any]
    ) -> dict[sa.Column[Any], bool]:
        """Return each column to sort by, and whether it descends."""
        order: dict[sa.Column[Any], bool] = {}
        for part in (self.sort or self.SORT_KEYS[0]).split(","):
            key, _, direction = part.strip().lower().partition(":")
            known_direction = direction in ("", "asc", "desc")
            if key not in self.SORT_KEYS or not known_direction:
                raise errors.Invalid(
                    f"sort: {quote(part)} is not KEY, KEY:asc or KEY:desc "
                    f"with one of the keys {', '.join(self.SORT_KEYS)}"
                )
            order.setdefault(table.c[key], direction == "desc")
        order.setdefault(identity, direction == "desc")
        return order


def _after(
    order: dict[sa.Column[Any], bool], last: Sequence[Any]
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
