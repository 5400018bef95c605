"""The handler that makes several changes in one transaction, or tries them."""

from collections.abc import Callable, Iterator
import contextlib
import dataclasses
import re
import time
from typing import Any, Literal

import pydantic
from pydantic import Field
import webob

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import Deferred, writes
from channelsvc.api.schema import limits, microversions, paging, payload
from channelsvc.api.schema.route import PARAMETERS, Reply, Route
from channelsvc.db.locks import Extent
from channelsvc.model import base, errors, text
from channelsvc.model.base import Model, quote
from channelsvc.policies import channel as policy

# Each of these routes' handlers ends in one call of a ``writes`` function.
_PATHS = re.compile(
    r"/v1/(channels|bindings|rules|opt_outs|quotas)"
    r"(/\{\w+\}(/projects/\{\w+\})?)?"
)
# The handlers of these say what they lock: see ``operations.extents``.
_WITH_EXTENTS = "/v1/channels", "/v1/bindings", "/v1/opt_outs"
_CHANNEL, _RULE = "/v1/channels/{channel_id}", "/v1/rules/{rule_id}"
_REFERENCE = re.compile(r"\$[0-9]+")
# Seconds after which networks are no longer read anew before a bind, and
# after which a batch that is still asking the inventory is given up.
_REREAD_FOR, _PREPARE_FOR = 10, 40


class Request(Model):
    """One change, as its own route takes it."""

    method: Literal["POST", "PUT", "PATCH", "DELETE"] = Field(
        description="Its method."
    )
    path: str = Field(
        max_length=512,
        description="The path of a channel, share, binding, rule, opt-out or "
        "quota, or of their collection. Here and in a body's channel_id, $N "
        "stands for the channel that request N creates.",
    )
    query: dict[str, Any] = Field(
        default={}, description="Its query parameters."
    )
    body: dict[str, Any] = Field(
        default={}, repr=False, description="Its fields, without the wrapper."
    )
    unless_bound: bool = Field(
        default=False,
        description="Pass over a new binding that would be refused with "
        "channel.already_bound.",
    )
    revision: int | None = Field(
        default=None,
        description="Change or delete a channel or rule only if it has this "
        "revision.",
    )
    only_bindings: list[text.Uuid] | None = Field(
        default=None,
        description="Delete a channel only if it has no rule, and no binding "
        "but these.",
    )


class Batch(Model):
    """Changes to make in order: all of them, or none."""

    requests: list[Request] = Field(
        min_length=1,
        max_length=limits.BATCH_OF_AN_ADMIN,
        description=f"At most {limits.BATCH_OF_A_TENANT}, but for admins.",
    )
    validate_only: bool = Field(
        default=False,
        description="Answer as if they were made, and change nothing.",
    )


class Result(Model):
    """What one request did."""

    changed: bool = Field(description="It changed something.")
    changed_secrets: list[str] = Field(
        description="The secrets and headers to which it gave other values."
    )
    body: dict[str, Any] | None = Field(
        description="What its own route would answer, without the wrapper."
    )


class Results(Model):
    results: list[Result] = Field(description="One for each request.")


@dataclasses.dataclass(frozen=True)
class _Step:
    """A request that has passed the checks that need no transaction."""

    context: RequestContext
    write: Callable[[], Reply | None]
    unless_bound: bool


class _RollBack(Exception):
    """Ends a transaction that only validates. It carries the results."""


def create(context: RequestContext, body: payload.Document) -> Reply:
    """Make several changes at once, or check them.

    Each request is checked and authorised as on its own route, and sees what
    the earlier ones did. If one is refused, nothing changes, and the answer
    is that refusal, with ``requests[N]:`` before each fault.
    """
    context.access.require(policy.USE)
    batch = payload.parse(Batch, body)
    admin = context.access.may(policy.UNRESTRICTED)
    if not admin and len(batch.requests) > limits.BATCH_OF_A_TENANT:
        raise errors.Invalid(
            f"requests: only an admin may send more than "
            f"{limits.BATCH_OF_A_TENANT} at once"
        )
    steps = _prepare(context, batch)
    extent = None if admin else _first_extent(context, batch)
    try:
        with contextlib.nullcontext() if admin else _turn(context):
            results = _write(
                context, steps, extent, batch.validate_only, admin
            )
    except _RollBack as rehearsed:
        (results,) = rehearsed.args
    return Reply(Results(results=results))


def _first_extent(context: RequestContext, batch: Batch) -> Extent | None:
    """Guess that a tenant's batch stays within its project.

    What a later request touches shows only once the earlier have written.
    """
    own = context.access.project_id
    if own and all(x.path.startswith(_WITH_EXTENTS) for x in batch.requests):
        return Extent.of(own)
    return None


@contextlib.contextmanager
def _turn(context: RequestContext) -> Iterator[None]:
    """Keep tenants from queueing many long turns at the intent lock."""
    turn = context.resources.tenant_batch
    if not turn.acquire(blocking=False):
        with context.resources.batch_queue.acquire(context.access.project_id):
            if not turn.acquire(timeout=limits.TENANT_BATCH_WAIT):
                raise errors.Unavailable(
                    "other batches are taking too long; try again later"
                )
    try:
        yield
    finally:
        turn.release()


def _prepare(context: RequestContext, batch: Batch) -> list[_Step]:
    """Run each handler up to its transaction, and report all that fail."""
    steps, started = [], time.monotonic()
    refusals: list[errors.ApiError] = []
    made: dict[str, str] = {}
    for index, request in enumerate(batch.requests):
        if (spent := time.monotonic() - started) > _PREPARE_FOR:
            raise errors.Unavailable(
                "the inventory answers too slowly for a batch of this size; "
                "try again later"
            )
        own = RequestContext(
            context.resources,
            webob.Request.blank("/"),
            context.access,
            context.version,
            context.routes,
            in_batch=True,
            rereads=not batch.validate_only and spent < _REREAD_FOR,
            revision=request.revision,
            only_bindings=request.only_bindings,
        )
        try:
            _call(own, request, made)
        except Deferred as deferred:
            steps.append(_Step(own, deferred.write, request.unless_bound))
        except errors.Unavailable:
            raise
        except errors.ApiError as error:
            refusals.append(_of_request(index, error))
        if (request.method, request.path) == ("POST", "/v1/channels"):
            made[f"${index}"] = own.new_id
    if refusals:
        kind = type(refusals[0])
        faults = [x for e in refusals if type(e) is kind for x in e.args]
        raise kind(*faults[: limits.FAULTS])
    return steps


def _call(
    context: RequestContext, request: Request, made: dict[str, str]
) -> None:
    """:param made: the ids that references to earlier requests stand for."""
    route, given = _route(context, request)
    if request.unless_bound and route.path != "/v1/bindings":
        raise errors.Invalid("unless_bound: applies only to a new binding")
    if request.revision is not None and route.path not in (_CHANNEL, _RULE):
        raise errors.Invalid("revision: applies only to a channel or a rule")
    deletes_channel = (route.method, route.path) == ("DELETE", _CHANNEL)
    if request.only_bindings is not None and not deletes_channel:
        raise errors.Invalid(
            "only_bindings: applies only to a channel's deletion"
        )
    arguments: dict[str, Any] = {}
    for name, value in _resolved(given, made).items():
        try:
            arguments[name] = PARAMETERS[name].validate_python(value)
        except pydantic.ValidationError as error:
            cause = base.explain(error)[0][1]
            raise errors.Invalid(f"{name}: {cause}") from None
    query_model = route.query or paging.Query
    microversions.check_request(query_model, request.query, context.version)
    query = payload.parse(query_model, request.query)
    if route.query:
        arguments["query"] = query
    if route.request:
        arguments["body"] = body = _resolved(request.body, made)
        microversions.check_request(route.request.model, body, context.version)
    elif request.body:
        raise errors.Invalid("body: this route takes none")
    route.handler(context, **arguments)
    raise AssertionError(f"{route.path} ended without a transaction")


def _route(
    context: RequestContext, request: Request
) -> tuple[Route, dict[str, str]]:
    for route in context.routes:
        if (
            route.method == request.method
            and _PATHS.fullmatch(route.path)
            and not microversions.is_newer(route.since, context.version)
            and (parameters := route.match(request.path)) is not None
        ):
            return route, parameters
    raise errors.Invalid(
        f"path: a batch cannot {request.method} {quote(request.path)}"
    )


def _resolved(fields: dict[str, Any], made: dict[str, str]) -> dict[str, Any]:
    given = fields.get("channel_id")
    if not (isinstance(given, str) and _REFERENCE.fullmatch(given)):
        return fields
    if given not in made:
        raise errors.Invalid(
            f"channel_id: {quote(given)} is not an earlier request that "
            "creates a channel"
        )
    return fields | {"channel_id": made[given]}


@writes
def _write(
    context: RequestContext,
    steps: list[_Step],
    extent: Extent | None,
    validate_only: bool,
    admin: bool,
) -> list[Result]:
    context.uow.stay_within(extent)
    results, events = [], context.uow.events
    deadline = time.monotonic() + limits.TENANT_BATCH_SECONDS
    for index, step in enumerate(steps):
        if index and not admin and time.monotonic() > deadline:
            raise errors.TooLarge(
                f"requests[{index}]: those before it took over "
                f"{limits.TENANT_BATCH_SECONDS} s, while other changes "
                "waited; send fewer at once"
            )
        own, recorded = step.context, len(events)
        own.uow, own.connection = context.uow, context.connection
        try:
            reply = step.write() or Reply()
        except errors.AlreadyBound as error:  # It has written nothing.
            if not step.unless_bound:
                raise _of_request(index, error) from None
            reply = Reply()
        except errors.ApiError as error:
            raise _of_request(index, error) from None
        shown: Any = microversions.render(reply.value, context.version)
        if isinstance(shown, pydantic.BaseModel):
            shown = shown.model_dump(mode="json")
        results.append(
            Result(
                changed=len(events) > recorded,
                changed_secrets=own.changed_secrets,
                body=shown,
            )
        )
    if validate_only:
        raise _RollBack(results)
    return results


def _of_request(index: int, error: errors.ApiError) -> errors.ApiError:
    return type(error)(*(f"requests[{index}]: {x}" for x in error.args))
