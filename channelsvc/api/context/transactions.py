"""Decorators that run a handler in a transaction."""

from collections.abc import Callable
import functools
from typing import Any, TypeVar, cast

from channelsvc.api.context.request_context import RequestContext
from channelsvc.db.unit_of_work import UnitOfWork, commit

Handler = TypeVar("Handler", bound=Callable[..., Any])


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
