"""What a handler is given: the request, the caller's rights, and resources."""

from collections.abc import Callable, Iterator
import contextlib
import functools
from typing import Any, TypeVar, cast

from oslo_context import context as oslo_context
import sqlalchemy as sa
import webob

from channelsvc.api.context.access import Access
from channelsvc.api.context.resources import Resources
from channelsvc.api.schema.route import Route
from channelsvc.db.unit_of_work import UnitOfWork, commit
from channelsvc.model import errors

Handler = TypeVar("Handler", bound=Callable[..., Any])


class RequestContext:
    """Everything that one request's handler works with."""

    #: Set while a transaction is open: see :func:`reads` and :func:`writes`.
    connection: sa.Connection
    #: Set while a transaction that writes is open.
    uow: UnitOfWork

    def __init__(
        self,
        resources: Resources,
        request: webob.Request,
        caller: oslo_context.RequestContext,
        version: str,
        routes: tuple[Route, ...],
    ) -> None:
        self.resources = resources
        self.request = request
        self.access = Access(resources.policy, caller)
        #: The request's microversion.
        self.version = version
        self.routes = routes

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Open a transaction that reads from one snapshot."""
        with self.resources.database.reading() as self.connection:
            yield self.connection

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


def reads(function: Handler) -> Handler:
    """Run a function in a transaction that reads from one snapshot."""

    @functools.wraps(function)
    def run(context: RequestContext, *args: Any, **kwargs: Any) -> Any:
        with context.reading():
            return function(context, *args, **kwargs)

    return cast(Handler, run)


def writes(function: Handler) -> Handler:
    """Run a function under the intent lock, and again if that deadlocks."""

    @functools.wraps(function)
    def run(context: RequestContext, *args: Any, **kwargs: Any) -> Any:
        def work(uow: UnitOfWork) -> Any:
            context.uow, context.connection = uow, uow.connection
            return function(context, *args, **kwargs)

        shared = context.resources
        return commit(shared.database, shared.agents, shared.audit, work)

    return cast(Handler, run)
