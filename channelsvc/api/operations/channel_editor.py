"""Checking and storing changes to a channel."""

from collections.abc import Callable, Collection

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.operations import (
    binder,
    delegation,
    extents,
    lookup,
    port_backends,
)
from channelsvc.api.schema import microversions, payload
from channelsvc.api.schema.route import etag
from channelsvc.api.schema.views import HIDDEN, ChannelUpdate
from channelsvc.db.intent import bindings, channels, sharing
from channelsvc.db.observed import marks
from channelsvc.db.unit_of_work import UnitOfWork
from channelsvc.model import errors
from channelsvc.model.intent import history, kinds, tls
from channelsvc.model.intent.channel import (
    LISTED_FIELDS,
    UNSERVED_FIELDS,
    Channel,
)
from channelsvc.policies import channel as policy


def find_for_update(
    context: RequestContext, channel_id: str, rule: str
) -> Channel:
    """Return a channel, once the policy ``rule`` and If-Match allow it."""
    channel = lookup.channel(context, channel_id)
    delegation.require_control(context.access, rule, channel)
    extents.of_channel(context, channel)
    shares = sharing.of_channel(context.connection, channel_id)
    context.check_if_match(_etag(channel, shares), channel.revision)
    return channel


def edit(
    context: RequestContext,
    channel_id: str,
    patch: Callable[[Channel], payload.Document],
) -> Channel:
    """Apply the patch that ``patch`` makes from a channel's latest state."""
    find_for_update(context, channel_id, policy.UPDATE)
    before = _with_secrets(context.uow, channel_id)
    document = patch(before)
    if not context.access.may(policy.SHOW_HEADERS, before.project_id):
        document = _without_hidden_values(document)
    shown = microversions.downgrade(
        ChannelUpdate, {"protocol": before.protocol}, context.version
    )["protocol"]
    if document.get("protocol", shown) != shown:
        raise _fixed("protocol", shown)
    for name in "direction", "callers":
        held = getattr(before, name)
        wanted = document.get(name, held)
        if wanted is None:
            wanted = ChannelUpdate.model_fields[name].default
        if wanted != held:
            raise _fixed(name, held)
    spec = payload.patched(ChannelUpdate, before, document, context.version)
    changes = payload.differences(before, spec)
    if spec.delegated is None:
        del changes["delegated"]
    stored = getattr(before.kind, "http", None)
    if spec.http and spec.http.tls != (stored and stored.tls):
        tls.check_backend_side(spec.http)
    if spec.http and (spec.http.certificate, spec.http.private_key) != (
        (stored.certificate, stored.private_key) if stored else (None, None)
    ):
        tls.check_guest_side(spec.http)
    return save(context, channel_id, changes) if changes else before


def _fixed(field: str, value: str) -> errors.Invalid:
    return errors.Invalid(
        f"{field}: cannot be changed from {value}; create another channel"
    )


def _without_hidden_values(patch: payload.Document) -> payload.Document:
    """Leave out the headers that a caller sends back as they were shown."""
    match patch:
        case {"http": {"headers": dict(headers)} as http}:
            kept = {
                n: value for n, value in headers.items() if value != HIDDEN
            }
            return patch | {"http": {**http, "headers": kept}}
    return patch


def save(
    context: RequestContext, channel_id: str, changes: payload.Document
) -> Channel:
    """Store changes to a channel, and apply them to its bindings."""
    connection = context.connection
    before = _with_secrets(context.uow, channel_id)
    after = Channel.model_validate(
        dict(before) | changes | history.next_revision(before.revision)
    )
    check(context, before, after)
    old, new = _secrets(before), _secrets(after)
    context.changed_secrets = sorted(
        name for name in old | new if old.get(name) != new.get(name)
    )
    context.uow.renew_backends(channel_id)
    channels.update(connection, context.uow.keys, after)
    context.uow.renew_backends(channel_id)
    context.uow.record("channel", "update", after, changed=sorted(changes))
    scopes = bindings.scopes_of(connection, after.id)
    if changes.keys() <= UNSERVED_FIELDS:
        marks.keep_applied(connection, {after.id: after.revision})
    if changes.keys() - (UNSERVED_FIELDS - LISTED_FIELDS):
        context.uow.changed_scopes.update(scopes)
    if isinstance(after.kind, kinds.Rpc):
        _check_rpc_bindings(context.uow, after)
    if (
        "ports" in changes
        or before.claimed_names != after.claimed_names
        or before.is_nova_metadata != after.is_nova_metadata
    ):
        _claim_ports(context, after, scopes)
    if "visibility" in changes:
        shares = sharing.of_channel(connection, after.id)
        if before.visibility == "private" and context.since("1.1"):
            # It was not shown these, so they must not take effect again.
            for project_id in sorted(shares):
                context.uow.unshare(after, project_id)
        context.uow.update_access(
            after,
            lambda project_id: sharing.may_use(before, shares, project_id),
        )
    return after


def _secrets(channel: Channel) -> dict[str, str | None]:
    """Return what is stored encrypted, by each field's path."""
    if not isinstance(kind := channel.kind, kinds.Http):
        return {}
    found = {"signing_secret": kind.signing_secret}
    if http := kind.http:
        found["http.private_key"] = http.private_key
        found["http.tls.client_key"] = (
            http.tls.client_key if http.tls else None
        )
        found |= {f"http.headers.{n}": v for n, v in http.headers.items()}
    return found


def _etag(channel: Channel, shares: Collection[str]) -> str:
    return etag(channel.id, channel.revision, sorted(shares))


def etag_for_caller(context: RequestContext, channel: Channel) -> str:
    """Leave the shares out for a mere user, who could guess them from it."""
    owner = context.access.may(policy.SHOW_BACKENDS, channel.project_id)
    return _etag(
        channel,
        sharing.of_channel(context.connection, channel.id) if owner else (),
    )


def _with_secrets(uow: UnitOfWork, channel_id: str) -> Channel:
    found = channels.get_many(uow.connection, [channel_id], uow.keys)
    found[channel_id].require_readable()
    return found[channel_id]


def check(
    context: RequestContext, before: Channel | None, after: Channel
) -> None:
    """Check a channel as it would be once created or changed."""
    delegation.check(context, before, after)
    port_backends.check(context, before, after)
    if after.is_nova_metadata:
        _check_nova_metadata(after)
    for index, backend in enumerate(after.backends):
        if backend.host in ("0.0.0.0", "::"):
            raise errors.Invalid(
                f"backends[{index}].host: {backend.host} is an address to "
                "listen on, not to dial; give the server's own"
            )


def _check_nova_metadata(channel: Channel) -> None:
    kind = channel.kind
    assert isinstance(kind, kinds.Http)
    if not kind.signing_secret:
        raise errors.Invalid(
            "signing_secret: is required for Nova's metadata; give Nova's "
            "[neutron] metadata_proxy_shared_secret, and set one there if it "
            "is empty"
        )
    if channel.require != "instance":
        raise errors.Invalid(
            "require: must be instance for Nova's metadata, since Nova must "
            "be told the caller's server"
        )
    if kind.hostnames or kind.ends_tls:
        field = "hostnames" if kind.hostnames else "http.certificate"
        raise errors.Invalid(
            f"{field}: does not apply to Nova's metadata, which guests ask "
            "for by address and in plain HTTP; leave it out"
        )


def _check_rpc_bindings(uow: UnitOfWork, channel: Channel) -> None:
    for binding in bindings.where(uow.connection, channel_id=channel.id):
        try:
            binder.check_fields(binding, channel)
        except errors.Invalid as error:
            raise errors.InUse(
                f"binding {binding.id} could no longer be served, so delete "
                f"it first ({error})"
            ) from None


def _claim_ports(
    context: RequestContext, channel: Channel, scopes: list[str]
) -> None:
    conflicts = context.uow.resolve(scopes).conflicts
    for binding in bindings.where(context.connection, channel_id=channel.id):
        conflict = conflicts.get(binding.id)
        # One tenant's port conflict must not block a rule's whole channel.
        if conflict and not (binding.rule_id and conflict.holder):
            raise binder.conflict_error(context, binding, conflict)
