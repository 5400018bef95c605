"""What all collections share: paging, finding by name and guarded edits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
import contextlib
import dataclasses
import re
from typing import Any, Generic, TypeVar
import urllib.parse

import pydantic

from channelclient import errors, transport
from channelclient.resources import Channel, Network, Resource, Rule

R = TypeVar("R", bound=Resource)
Named = TypeVar("Named", bound=Channel | Network | Rule)

#: The largest page that the API gives.
MAX_PAGE = 1000
#: How often an edit starts again after someone else's change.
EDIT_ATTEMPTS = 5

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Page(Generic[R]):
    """The answer to one request for a list."""

    items: Sequence[R]
    #: The ``marker`` of the next page; None on the last.
    next_marker: str | None


def is_id(text: str) -> bool:
    """Tell whether text has the form of a channel's or a network's id."""
    return bool(_UUID.fullmatch(text))


def parse(model: type[R], document: Any, etag: str | None = None) -> R:
    """Return a resource, or raise BadResponse."""
    try:
        resource = model.model_validate(document)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, (model.__name__, *fault["loc"])))
        raise errors.BadResponse(
            f"The answer is not one that this client can read ({where}: "
            f"{fault['msg']}); check that the endpoint is that of the "
            "channel service"
        ) from None
    resource._etag = etag
    return resource


def guarded(attempt: Callable[[], R]) -> R:
    """Repeat a read and its If-Match write while the ETag keeps changing."""
    for _ in range(EDIT_ATTEMPTS - 1):
        with contextlib.suppress(errors.PreconditionFailed):
            return attempt()
    return attempt()


class Collection(Generic[R]):
    """The objects of one kind."""

    _model: type[R]
    #: The key that wraps one object. Its plural names the route and list.
    _kind: str

    def __init__(self, api: transport.Transport, *parent: str) -> None:
        """:param parent: the path that its route is under."""
        self._api = api
        self._parent = parent

    @property
    def _plural(self) -> str:
        return f"{self._kind}s"

    def get(self, id: str) -> R:
        """Return one object, with its ETag."""
        return self._one("GET", id)

    def page(
        self,
        *,
        limit: int | None = None,
        marker: str | None = None,
        **query: Any,
    ) -> Page[R]:
        """Return one page, with one request.

        ``query`` holds filters and ``sort``. An underscore stands for the
        dash in ``tags_any`` and the like, and None means no filter.
        """
        query = {
            name.replace("_", "-") if "tags" in name else name: value
            for name, value in query.items()
        }
        key = self._plural
        body = self._send(
            "GET", query={**query, "limit": limit, "marker": marker}
        ).body
        if not isinstance(body.get(key), Sequence):
            raise errors.BadResponse(
                f"The answer has no list of {key}; check that the endpoint "
                "is that of the channel service"
            )
        return Page(
            [parse(self._model, each) for each in body[key]],
            _next_marker(body.get(f"{key}_links", ())),
        )

    def list(
        self,
        *,
        limit: int | None = None,
        marker: str | None = None,
        **query: Any,
    ) -> Iterator[R]:
        """Yield every match, or the first ``limit``, paging as needed.

        It is safe to delete each object as it comes.
        """
        # A page's last object is the next one's marker, so it must still
        # exist when that page is asked for.
        held: Sequence[R] = ()
        while limit is None or limit > 0:
            page = self.page(
                limit=limit and min(limit, MAX_PAGE), marker=marker, **query
            )
            yield from held
            yield from page.items[:-1]
            held = page.items[-1:]
            if (marker := page.next_marker) is None:
                break
            if limit is not None:
                limit -= len(page.items)
        yield from held

    def _send(
        self, method: str, *segments: str, **options: Any
    ) -> transport.Reply:
        route = transport.path(*self._parent, self._plural, *segments)
        return self._api.request(method, route, **options)

    def _one(
        self,
        method: str,
        *segments: str,
        fields: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> R:
        body = None if fields is None else {self._kind: fields}
        reply = self._send(method, *segments, body=body, **options)
        return parse(self._model, reply.body.get(self._kind), reply.etag)


class Deletable(Collection[R]):
    def delete(self, id: str, *, if_match: str | None = None) -> None:
        """Delete one object."""
        self._send("DELETE", id, if_match=if_match)


class Editable(Deletable[R]):
    def edit(self, id: str, change: Callable[[R], Mapping[str, Any]]) -> R:
        """Read an object, and apply the merge patch that ``change`` gives.

        If someone else writes in between, it starts again: nobody's change
        is lost, and ``change`` may be called more than once.
        """

        def attempt() -> R:
            current = self.get(id)
            return self._one(
                "PATCH", id, fields=change(current), if_match=current.etag
            )

        return guarded(attempt)


class Findable(Collection[Named]):
    def find(self, name_or_id: str) -> Named:
        """Return the object with this id, in any case, or else this name.

        :raises NotFound: if there is none.
        :raises AmbiguousName: if several have the name.
        """
        if is_id(name_or_id):
            with contextlib.suppress(errors.NotFound):
                return self.get(name_or_id.lower())
        return self._named(name_or_id)

    def _named(self, name: str, **filters: Any) -> Named:
        found = [*self.list(name=name, limit=6, **filters)] if name else []
        if len(found) > 1:
            raise errors.AmbiguousName(
                self._kind, name, [each.id for each in found]
            )
        if not found:
            raise errors.NotFound(
                404,
                f"No {self._kind} has the name or id {name!r}",
                errors.NOT_FOUND,
            )
        return found[0]


def _next_marker(links: Sequence[Mapping[str, str]]) -> str | None:
    # Only the marker is taken: behind a proxy, the link may name a host
    # that is out of reach or must not be sent the token.
    for link in links:
        if link["rel"] == "next":
            query = urllib.parse.urlsplit(link["href"]).query
            return dict(urllib.parse.parse_qsl(query))["marker"]
    return None
