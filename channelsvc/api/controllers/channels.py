"""Channels."""

from collections.abc import Callable, Collection
import functools
from typing import Literal

from pydantic import Field
import sqlalchemy as sa

from channelsvc.api.context.request_context import Reply, RequestContext, etag
from channelsvc.api.controllers import quotas as quota_controller
from channelsvc.api.operations import binder, delegation, lookup
from channelsvc.api.schema import paging, payload, views
from channelsvc.db.intent import bindings, channels, quotas, rules, sharing
from channelsvc.db.tables import intent
from channelsvc.db.unit_of_work import UnitOfWork
from channelsvc.model import errors, text
from channelsvc.model.base import Model
from channelsvc.model.intent import history, kinds, tls
from channelsvc.model.intent.channel import PUBLIC_FIELDS, Channel, ChannelSpec
from channelsvc.model.intent.http import Tls
from channelsvc.model.intent.kinds import Protocol
from channelsvc.policies import channel as policy


class ChannelUpdate(ChannelSpec):
    """The fields of a channel that can be set."""

    delegated: bool | None = Field(
        default=None,
        description="Its project manages it, within the backend_cidrs of "
        "its quota. True for a channel that a tenant creates.",
    )


class ChannelCreate(ChannelUpdate):
    """A new channel."""

    project_id: text.ProjectId | None = Field(
        default=None, description="Its owner; the caller's project by default."
    )


class ChannelQuery(paging.TaggedPage):
    SORT_KEYS = (
        "created_at",
        "updated_at",
        "id",
        "name",
        "project_id",
        "protocol",
        "visibility",
    )

    name: paging.Text | None = Field(None, description="Only this name.")
    project_id: text.ProjectId | None = Field(
        None, description="Only those that this project owns."
    )
    protocol: Protocol | None = Field(None, description="Only this protocol.")
    visibility: Literal["private", "shared", "public"] | None = Field(
        None, description="Only this visibility."
    )
    enabled: bool | None = Field(
        None, description="Only enabled, or disabled, channels."
    )


class DeleteQuery(paging.Query):
    cascade: bool = Field(
        False, description="Delete its bindings and its rules too."
    )


def index(context: RequestContext, query: ChannelQuery) -> Reply:
    """List channels.

    Lists those that the caller's project owns or may use. An admin sees all.
    """
    context.access.require(policy.USE)
    with context.reading() as connection:
        page, marker = query.fetch(
            connection,
            intent.channels,
            functools.partial(channels.find, connection, None),
            lookup.visible_channels(context),
            *query.tag_filters(
                intent.channels.c.id, intent.channel_tags.c.channel_id
            ),
        )
        return Reply(_views(context, connection, page), marker=marker)


def show(context: RequestContext, channel_id: str) -> Reply:
    """Show a channel.

    A project that only uses it sees what it needs to dial it.
    """
    with context.reading() as connection:
        channel = lookup.channel(context, connection, channel_id)
        return reply(context, connection, channel)


def create(context: RequestContext, body: payload.Document) -> Reply:
    """Create a channel.

    A project other than an admin's needs ``backend_cidrs`` in its quota.
    """
    context.access.require(policy.CREATE)
    own = context.access.project_id
    if own and not context.access.may(policy.UNRESTRICTED):
        # Say so first: no mending of the body would help.
        with context.reading() as connection:
            cidrs = quotas.get(connection, own).backend_cidrs
        delegation.require_delegation(own, cidrs)
    spec = payload.parse(ChannelCreate, body)
    project_id = spec.project_id or own
    if project_id is None:
        raise errors.Invalid("project_id: is required with a system token")
    context.access.require(policy.CREATE, project_id)
    delegated = spec.delegated
    if delegated is None:
        delegated = not context.access.may(policy.UNRESTRICTED, project_id)
    if spec.http and spec.http.tls:
        _check_tls(spec.http.tls)

    def work(uow: UnitOfWork) -> Reply:
        decided = {"project_id": project_id, "delegated": delegated}
        channel = Channel.model_validate(dict(spec) | decided | history.new())
        delegation.check(context, uow, None, channel)
        _check_backends(channel)
        channels.insert(uow.connection, uow.keys, channel)
        quota_controller.enforce(context, uow, project_id, "channels")
        uow.record("channel", "create", channel)
        return reply(context, uow.connection, channel)

    return context.transaction(work)


def update(
    context: RequestContext, channel_id: str, body: payload.Document
) -> Reply:
    """Change a channel.

    The body is a JSON merge patch. The change reaches every binding.
    """
    return edit(context, channel_id, lambda channel: body)


def edit(
    context: RequestContext,
    channel_id: str,
    patch: Callable[[Channel], payload.Document],
) -> Reply:
    """Apply the patch that ``patch`` makes of a channel's latest state."""

    def work(uow: UnitOfWork) -> Reply:
        controlled(context, uow, channel_id, policy.UPDATE)
        before = _with_secrets(uow, channel_id)
        document = patch(before)
        if document.get("protocol", before.protocol) != before.protocol:
            raise errors.Invalid(
                f"protocol: cannot be changed from {before.protocol}; create "
                "another channel"
            )
        spec = payload.patched(ChannelUpdate, before, document)
        changes = payload.differences(before, spec)
        if spec.delegated is None:
            del changes["delegated"]
        if "http" in changes and spec.http and spec.http.tls:
            _check_tls(spec.http.tls)
        after = save(context, uow, channel_id, changes) if changes else before
        return reply(context, uow.connection, after)

    return context.transaction(work)


def delete(
    context: RequestContext, channel_id: str, query: DeleteQuery
) -> Reply:
    """Delete a channel.

    One that has bindings or rules is refused, unless ``cascade`` is true.
    """

    def work(uow: UnitOfWork) -> None:
        channel = controlled(context, uow, channel_id, policy.DELETE)
        bound = len(bindings.scopes_of(uow.connection, channel_id))
        ruled = len(rules.of_channel(uow.connection, channel_id))
        if (bound or ruled) and not query.cascade:
            raise errors.InUse(
                f"channel {channel.name!r} has {bound} binding(s) and "
                f"{ruled} rule(s); delete them first, or use cascade"
            )
        uow.delete_channel(channel)

    context.transaction(work)
    return Reply()


def controlled(
    context: RequestContext, uow: UnitOfWork, channel_id: str, rule: str
) -> Channel:
    """Return a channel that the caller may change, as they last saw it."""
    channel = lookup.channel(context, uow.connection, channel_id)
    delegation.require_control(context.access, rule, channel)
    context.check_if_match(_etag(channel, _shares(uow.connection, channel)))
    return channel


def save(
    context: RequestContext,
    uow: UnitOfWork,
    channel_id: str,
    changes: payload.Document,
) -> Channel:
    """Store changes to a channel, and carry them through to its bindings."""
    connection = uow.connection
    before = _with_secrets(uow, channel_id)
    after = Channel.model_validate(
        dict(before) | changes | history.next_revision(before.revision)
    )
    delegation.check(context, uow, before, after)
    _check_backends(after)
    channels.update(connection, uow.keys, after)
    uow.record("channel", "update", after, changed=sorted(changes))
    scopes = bindings.scopes_of(connection, after.id)
    uow.changed_scopes.update(scopes)
    if isinstance(after.kind, kinds.Rpc):
        _check_rpc_bindings(uow, after)
    if "ports" in changes:
        _claim_ports(context, uow, after, scopes)
    if "visibility" in changes:
        shares = _shares(connection, after)
        uow.update_access(
            after,
            lambda project_id: sharing.may_use(before, shares, project_id),
        )
    return after


def reply(
    context: RequestContext, connection: sa.Connection, channel: Channel
) -> Reply:
    (view,) = _views(context, connection, [channel])
    # A tag of the shares would let a user guess whom else it is shared with.
    shares = view.shared_with if isinstance(view, views.OwnedChannel) else []
    return Reply(view, _etag(channel, shares))


def _with_secrets(uow: UnitOfWork, channel_id: str) -> Channel:
    found = channels.get_many(uow.connection, uow.keys, [channel_id])
    return found[channel_id]


def _check_backends(channel: Channel) -> None:
    for index, backend in enumerate(channel.backends):
        if backend.host in ("0.0.0.0", "::"):
            raise errors.Invalid(
                f"backends[{index}].host: {backend.host} is an address to "
                "listen on, not to dial; give the server's own"
            )


def _check_tls(settings: Tls) -> None:
    try:
        tls.check(settings)
    except ValueError as error:
        raise errors.Invalid(str(error)) from None


def _check_rpc_bindings(uow: UnitOfWork, channel: Channel) -> None:
    for binding in bindings.of_channel(uow.connection, channel.id):
        try:
            binder.check_shape(binding, channel)
        except errors.Invalid as error:
            raise errors.InUse(
                f"binding {binding.id} could no longer be served, so delete "
                f"it first ({error})"
            ) from None


def _claim_ports(
    context: RequestContext,
    uow: UnitOfWork,
    channel: Channel,
    scopes: list[str],
) -> None:
    conflicts = uow.resolve(scopes).conflicts
    for binding in bindings.of_channel(uow.connection, channel.id):
        conflict = conflicts.get(binding.id)
        # One tenant's port must not hold up a change for all of a rule's.
        if conflict and not (binding.rule_id and conflict.holder):
            raise binder.conflict_error(context, uow, binding, conflict)


def _shares(connection: sa.Connection, channel: Channel) -> set[str]:
    return sharing.projects(connection, [channel.id])[channel.id]


def _etag(channel: Channel, shares: Collection[str]) -> str:
    return etag(channel.id, channel.revision, sorted(shares))


def _views(
    context: RequestContext, connection: sa.Connection, page: list[Channel]
) -> list[Model]:
    """Secrets are decrypted only for callers who may see the headers."""
    owned = channels.get_many(
        connection,
        context.keys,
        (
            channel.id
            for channel in page
            if context.access.may(policy.SHOW_BACKENDS, channel.project_id)
        ),
    )
    shares = sharing.projects(connection, owned)
    return [
        views.OwnedChannel.model_validate(
            {"http": None}
            | whole.model_dump()
            | {
                "signed": bool(dict(whole).get("signing_secret")),
                "shared_with": sorted(shares[whole.id]),
            }
        )
        if (whole := owned.get(channel.id))
        else views.OfferedChannel(
            **{name: getattr(channel, name) for name in PUBLIC_FIELDS}
        )
        for channel in page
    ]
