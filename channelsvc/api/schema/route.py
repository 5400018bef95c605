"""The types of the route table's entries."""

from collections.abc import Callable
import dataclasses
import hashlib
from typing import Any

from pydantic import TypeAdapter
import pydantic_core

from channelsvc.api.schema import paging
from channelsvc.model import text
from channelsvc.model.intent.opt_out import OptOutId

#: The type of each path parameter.
PARAMETERS: dict[str, TypeAdapter[str]] = {
    "binding_id": TypeAdapter(text.Uuid),
    "channel_id": TypeAdapter(text.Uuid),
    "host": TypeAdapter(text.Name),
    "network_id": TypeAdapter(text.Uuid),
    "opt_out_id": TypeAdapter(OptOutId),
    "preset_name": TypeAdapter(text.Name),
    "project_id": TypeAdapter(text.ProjectId),
    "rule_id": TypeAdapter(text.Uuid),
    "server_id": TypeAdapter(text.Uuid),
    "tag": TypeAdapter(text.Tag),
}


def etag(*state: object) -> str:
    """Return an ETag that changes whenever ``state`` does."""
    return hashlib.sha256(pydantic_core.to_json(state)).hexdigest()[:32]


@dataclasses.dataclass(frozen=True)
class Reply:
    """What a handler returns. The route says how it is wrapped."""

    value: object = None
    etag: str | None = None
    #: For a list, the marker of the next page.
    marker: str | None = None
    #: The path, from the API's root, of what takes a deleted object's place.
    successor: str | None = None


@dataclasses.dataclass(frozen=True)
class Body:
    """A JSON body: a model, wrapped under ``key`` if there is one."""

    model: Any
    key: str | None = None
    #: It is a page of the model, with links.
    many: bool = False
    #: A request may leave it out. Microversion 1.0 ignores it.
    optional: bool = False


@dataclasses.dataclass(frozen=True)
class Route:
    """One operation of the API.

    The handler gets the path's parameters, and ``query`` and ``body``. Its
    docstring is the operation's description in the API reference.
    """

    method: str
    path: str
    handler: Callable[..., Reply | None]
    response: Body | None = None
    request: Body | None = None
    query: type[paging.Query] | None = None
    #: It needs no token.
    public: bool = False
    #: The microversion that added it.
    since: str = "1.0"
    #: It is a POST that leaves no object with a URL of its own.
    action: bool = False

    @property
    def status(self) -> int:
        if self.response is None:
            return 204
        creates = self.request and not (self.request.optional or self.action)
        return 201 if self.method == "POST" and creates else 200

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
