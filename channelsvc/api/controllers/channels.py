"""The handlers for channels."""

from typing import Annotated

from pydantic import Field
import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads, writes
from channelsvc.api.operations import (
    channel_editor,
    delegation,
    extents,
    lookup,
    port_backends,
    quota_check,
)
from channelsvc.api.schema import paging, payload, views
from channelsvc.api.schema.route import Reply
from channelsvc.db.intent import bindings, channels, quotas, rules, sharing
from channelsvc.db.tables import intent
from channelsvc.model import errors
from channelsvc.model.base import Model, Since
from channelsvc.model.intent import history, tls
from channelsvc.model.intent.channel import Channel, Visibility
from channelsvc.model.intent.kinds import Protocol
from channelsvc.policies import channel as policy


class ChannelQuery(paging.OwnedPage):
    SORT_KEYS = (*paging.KEYS, "name", "project_id", "protocol", "visibility")

    protocol: Protocol | None = paging.only("this protocol")
    visibility: Visibility | None = paging.only("this visibility")
    enabled: bool | None = paging.only("enabled, or disabled, channels")


class CreateQuery(paging.Query):
    unique_name: Annotated[bool, Since("1.2")] = Field(
        False,
        description="Refuse with 409 if its project has a channel of that "
        "name.",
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
            channels.find,
            lookup.visible_channels(context),
            *query.tag_filters(intent.channel_tags.c.channel_id),
        )
        return Reply(_views(context, page, listing=True), marker=marker)


@reads
def show(context: RequestContext, channel_id: str) -> Reply:
    """Show a channel.

    A project that only uses it sees what it needs to dial it.
    """
    return _reply(context, lookup.channel(context, channel_id))


def create(
    context: RequestContext, body: payload.Document, query: CreateQuery
) -> Reply:
    """Create a channel.

    A project other than an admin's needs ``backend_cidrs`` or
    ``port_backends`` in its quota.
    """
    context.access.require(policy.CREATE)
    own = context.access.project_id
    if own and not context.access.may(policy.UNRESTRICTED):
        # Refuse before parsing, since no correction of the body would help.
        with context.reading() as connection:
            quota = quotas.get(connection, own)
        delegation.require_delegation(own, quota)
    spec = payload.parse(views.ChannelCreate, body)
    project_id = spec.project_id or own
    if project_id is None:
        raise errors.Invalid("project_id: is required with a system token")
    context.access.require(policy.CREATE, project_id)
    delegated = spec.delegated
    if delegated is None:
        delegated = not context.access.may(policy.UNRESTRICTED, project_id)
    tls.check(spec.http)
    port_backends.fetch(context, body, policy.CREATE)
    decided = {"project_id": project_id, "delegated": delegated}
    return _create(context, dict(spec) | decided, query.unique_name)


@writes
def _create(
    context: RequestContext, fields: payload.Document, unique_name: bool
) -> Reply:
    record = history.new() | {"id": context.new_id}
    channel = Channel.model_validate(fields | record)
    extents.of_channel(context, channel)
    if unique_name and context.connection.scalar(
        sa.select(intent.channels.c.id)
        .filter_by(project_id=channel.project_id, name=channel.name)
        .limit(1)
    ):
        raise errors.NameTaken(
            f"name: project {channel.project_id} already has a channel named "
            f"{channel.name!r}"
        )
    channel_editor.check(context, None, channel)
    channels.insert(context.connection, context.uow.keys, channel)
    context.uow.renew_backends(channel.id)
    quota_check.enforce(context, channel.project_id, "channels")
    context.uow.record("channel", "create", channel)
    return _reply(context, channel)


def update(
    context: RequestContext, channel_id: str, body: payload.Document
) -> Reply:
    """Change a channel.

    The body is a JSON merge patch. The change reaches every binding.
    """
    port_backends.fetch(context, body, policy.UPDATE)
    return _update(context, channel_id, body)


@writes
def _update(
    context: RequestContext, channel_id: str, body: payload.Document
) -> Reply:
    channel = channel_editor.edit(context, channel_id, lambda _: body)
    return _reply(context, channel)


@writes
def delete(
    context: RequestContext, channel_id: str, query: DeleteQuery
) -> None:
    """Delete a channel.

    One that has bindings or rules is refused, unless ``cascade`` is true.
    """
    channel = channel_editor.find_for_update(
        context, channel_id, policy.DELETE
    )
    bound = len(bindings.scopes_of(context.connection, channel_id))
    rule_count = len(rules.where(context.connection, channel_id=channel_id))
    if (bound or rule_count) and not query.cascade:
        raise errors.InUse(
            f"channel {channel.name!r} has {bound} binding(s) and "
            f"{rule_count} rule(s); delete them first, or use cascade"
        )
    if context.only_bindings is not None:
        held = bindings.where(context.connection, channel_id=channel_id)
        if rule_count or {x.id for x in held} - set(context.only_bindings):
            raise errors.PreconditionFailed(
                "it has gained a binding or a rule since it was read"
            )
    context.uow.delete_channel(channel)


def _reply(context: RequestContext, channel: Channel) -> Reply:
    (view,) = _views(context, [channel])
    return Reply(view, channel_editor.etag_for_caller(context, channel))


def _views(
    context: RequestContext, page: list[Channel], listing: bool = False
) -> list[Model]:
    """Secrets are decrypted only for callers who may see the settings."""
    may = context.access.may
    ids = [x.id for x in page if may(policy.SHOW_BACKENDS, x.project_id)]
    keys = context.resources.database.keys
    load = channels.for_listing if listing else channels.get_many
    owned = load(context.connection, ids, keys)
    shares = sharing.of_channels(context.connection, owned)

    def view(channel: Channel) -> Model:
        if channel.id not in owned:
            offered: Model = views.of(views.OfferedChannel, channel)
            return offered
        lapsed = channel.visibility == "private" and context.since("1.1")
        listed = set() if lapsed else shares[channel.id]
        whole = views.owned_channel(owned[channel.id], listed)
        if may(policy.SHOW_HEADERS, channel.project_id):
            return whole
        return views.hide_header_values(whole)

    return [view(channel) for channel in page]
