"""What a handler is given: the request, the caller's rights, and resources."""

from collections.abc import Iterator
import contextlib
import dataclasses
import uuid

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
    #: It is one of a batch's requests, which share one transaction.
    in_batch: bool = False
    #: A bind has its network read anew, even if SQL has a copy.
    rereads: bool = True
    #: What a batch has in place of If-Match: see ``batches.Request``.
    revision: int | None = None
    only_bindings: list[str] | None = None
    #: The id of the channel that it creates, if it does.
    new_id: str = dataclasses.field(default_factory=lambda: str(uuid.uuid4()))
    #: The secrets of a channel to which it has given other values.
    changed_secrets: list[str] = dataclasses.field(default_factory=list)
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

    def check_if_match(
        self, current: str, revision: int | None = None
    ) -> None:
        """Enforce If-Match. Call this in the transaction that it guards.

        :param revision: the object's, if a batch's request may name one.
        """
        if self.revision not in (None, revision):
            raise errors.PreconditionFailed(
                f"it has changed since revision {self.revision} was read"
            )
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
