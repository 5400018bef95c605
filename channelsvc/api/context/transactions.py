"""Decorators that run a handler in a transaction."""

from collections.abc import Callable
import contextlib
import functools
from typing import Any, TypeVar, cast

import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.db.unit_of_work import UnitOfWork, commit

Handler = TypeVar("Handler", bound=Callable[..., Any])


class _WantsToWrite(BaseException):
    """Ends a read-only run. It is no failure, so no handler may catch it."""


class Deferred(BaseException):
    """Hands the rest of a batch's request over to the batch's transaction."""

    def __init__(self, write: Callable[[], Any]) -> None:
        self.write = write


def _stop_at_a_write(_: sa.Connection, statement: Any, *__: Any) -> None:
    locks = getattr(statement, "_for_update_arg", None) is not None
    if locks or not getattr(statement, "is_select", False):
        raise _WantsToWrite


def reads(function: Handler) -> Handler:
    """Run a function in a transaction that reads from one snapshot."""

    @functools.wraps(function)
    def run(context: RequestContext, *args: Any, **kwargs: Any) -> Any:
        with context.reading():
            return function(context, *args, **kwargs)

    return cast(Handler, run)


def writes(function: Handler) -> Handler:
    """Run a function under the intent lock, and again if that deadlocks.

    It first runs without the lock, as far as its first write. So a request
    that it refuses by then, as it must any unauthorised one, delays no other.
    That run also finds what to lock: all, unless it names an ``Extent``.
    """

    @functools.wraps(function)
    def run(context: RequestContext, *args: Any, **kwargs: Any) -> Any:
        if context.in_batch:
            raise Deferred(lambda: function(context, *args, **kwargs))

        def work(uow: UnitOfWork) -> Any:
            context.uow, context.connection = uow, uow.connection
            return function(context, *args, **kwargs)

        shared = context.resources
        with contextlib.suppress(_WantsToWrite), context.reading() as snapshot:
            sa.event.listen(snapshot, "before_execute", _stop_at_a_write)
            trial = UnitOfWork(snapshot, shared.database.keys)
            work(trial)
        return commit(
            shared.database, shared.agents, shared.audit, work, trial.extent
        )

    return cast(Handler, run)
