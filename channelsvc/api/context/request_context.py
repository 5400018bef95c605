"""What a handler is given: the request, the caller's rights, and resources."""

from collections.abc import Iterator
import contextlib
import dataclasses

import sqlalchemy as sa
import webob

from channelsvc.api.context.resources import Resources
from channelsvc.api.schema import microversions
from channelsvc.api.schema.route import Route
from channelsvc.db.unit_of_work import UnitOfWork
from channelsvc.model import errors
from channelsvc.policies.access import Access


@dataclasses.dataclass(repr=False)
class RequestContext:
    """Everything that one request's handler works with."""

    resources: Resources
    request: webob.Request
    access: Access
    #: The request's microversion.
    version: str
    routes: tuple[Route, ...]
    #: Set while a transaction is open: see :mod:`.transactions`.
    connection: sa.Connection = dataclasses.field(init=False)
    #: Set while a transaction that writes is open.
    uow: UnitOfWork = dataclasses.field(init=False)

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Open a transaction that reads from one snapshot."""
        with self.resources.database.reading() as self.connection:
            yield self.connection

    def since(self, version: str) -> bool:
        """Tell whether the request is of this microversion, or a later one.

        This is for behaviour. Fields are marked with ``Since`` instead.
        """
        return not microversions.is_newer(version, self.version)

    def check_if_match(self, current: str) -> None:
        """Enforce If-Match. Call this in the transaction that it guards."""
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
