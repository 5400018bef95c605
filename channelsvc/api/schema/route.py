"""What the route table says about one operation."""

from collections.abc import Callable
import dataclasses
from typing import Any

from channelsvc.api.context.request_context import Reply
from channelsvc.api.schema import paging


@dataclasses.dataclass(frozen=True)
class Body:
    """A JSON body: a model, wrapped under ``key`` if there is one."""

    model: Any
    key: str | None = None
    #: It is a page of the model, with links.
    many: bool = False


@dataclasses.dataclass(frozen=True)
class Route:
    """The handler gets the path's parameters, and ``query`` and ``body``.

    Its docstring is the operation's description in the API reference.
    """

    method: str
    path: str
    handler: Callable[..., Reply]
    response: Body | None = None
    request: Body | None = None
    query: type[paging.Query] | None = None
    #: It needs no token.
    public: bool = False

    @property
    def status(self) -> int:
        if self.response is None:
            return 204
        return 201 if self.method == "POST" and self.request else 200

    def match(self, path: str) -> dict[str, str] | None:
        """Return the path's parameters, if the path is this route's."""
        own = self.path.rstrip("/").split("/")
        given = path.removesuffix("/").split("/")
        if len(own) != len(given):
            return None
        parameters = {}
        for pattern, segment in zip(own, given, strict=True):
            if pattern.startswith("{") and segment:
                parameters[pattern.strip("{}")] = segment
            elif pattern != segment:
                return None
        return parameters
