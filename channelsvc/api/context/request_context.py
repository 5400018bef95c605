"""What a handler is given: the request, the caller's rights, and resources."""

from collections.abc import Callable
import functools
import hashlib
from typing import Concatenate, ParamSpec, TypeVar

from oslo_context import context as oslo_context
import pydantic_core
import webob

from channelsvc.api.context.access import Access
from channelsvc.api.context.resources import Resources
from channelsvc.api.schema.route import Route
from channelsvc.db.unit_of_work import UnitOfWork
from channelsvc.model import errors

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def etag(*state: object) -> str:
    """Return an ETag that changes whenever ``state`` does."""
    return hashlib.sha256(pydantic_core.to_json(state)).hexdigest()[:32]


class RequestContext:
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
        self.reading = resources.database.reading
        self.transaction = resources.transaction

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


def transactional(
    handler: Callable[
        Concatenate[RequestContext, UnitOfWork, Arguments], Result
    ],
) -> Callable[Concatenate[RequestContext, Arguments], Result]:
    """Run a function in a transaction, and again if that deadlocks."""

    @functools.wraps(handler)
    def run(
        context: RequestContext,
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        return context.transaction(
            lambda uow: handler(context, uow, *args, **kwargs)
        )

    return run
