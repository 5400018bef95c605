"""One request as its handler sees it, and the handler's reply."""

import dataclasses
import hashlib

from oslo_context import context as oslo_context
import pydantic_core
import webob

from channelsvc.api.context.access import Access
from channelsvc.api.context.resources import Resources
from channelsvc.model import errors


@dataclasses.dataclass(frozen=True)
class Reply:
    """A handler's answer. The route says how it is wrapped."""

    value: object = None
    etag: str | None = None
    #: For a list, the marker of the next page.
    marker: str | None = None


def etag(*state: object) -> str:
    """Return a tag that changes whenever ``state`` does."""
    return hashlib.sha256(pydantic_core.to_json(state)).hexdigest()[:32]


class RequestContext:
    def __init__(
        self,
        resources: Resources,
        request: webob.Request,
        caller: oslo_context.RequestContext,
    ) -> None:
        self.resources = resources
        self.request = request
        self.access = Access(resources.policy, caller)
        self.reading = resources.database.reading
        self.transaction = resources.transaction
        self.keys = resources.database.keys

    def check_if_match(self, current: str) -> None:
        """Enforce If-Match. Call this within the change that it guards."""
        header = self.request.headers.get("If-Match")
        if header is None:
            return
        # Proxies that compress mark a tag as weak; it still names the state.
        given = {
            tag.strip().removeprefix("W/").strip('"')
            for tag in header.split(",")
        }
        if given.isdisjoint({"*", current}):
            raise errors.PreconditionFailed(
                "it has changed since the ETag in If-Match was read; get it "
                "again, and repeat the change"
            )
