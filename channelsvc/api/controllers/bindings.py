"""The handlers for bindings."""

from collections.abc import Collection
import time
from typing import Annotated

from pydantic import Field
import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads, writes
from channelsvc.api.operations import (
    binder,
    extents,
    lookup,
    port_mode,
    quota_check,
    shared_networks,
)
from channelsvc.api.schema import paging, payload, views
from channelsvc.api.schema.route import Reply, etag
from channelsvc.db import batched
from channelsvc.db.intent import bindings, channels, resolution
from channelsvc.db.observed import placements, reports, serving
from channelsvc.db.tables import intent, observed
from channelsvc.model import errors, text
from channelsvc.model.base import Since
from channelsvc.model.intent.binding import (
    Binding,
    BindingSpec,
    Decision,
    Mode,
)
from channelsvc.model.intent.endpoints import endpoints, sources
from channelsvc.model.status import listed_backends
from channelsvc.model.wire.report import Usage
from channelsvc.policies import binding as policy
from channelsvc.policies import channel as channel_policy
from channelsvc.policies import network as network_policy


class BindingQuery(paging.Page):
    SORT_KEYS = (*paging.KEYS, "channel_id", "project_id")
    NAMES = "channel_name", "network_name"
    IDS = "id", "channel_id", "network_id", "server_id", "project_id"

    channel_id: text.Uuid | None = Field(None, description="Of this channel.")
    network_id: text.Uuid | None = Field(None, description="On this network.")
    server_id: text.Uuid | None = Field(None, description="Of this server.")
    project_id: text.ProjectId | None = Field(
        None, description="On this project's networks."
    )
    rule_id: text.Uuid | None = Field(None, description="Made by this rule.")
    mode: Mode | None = Field(None, description="In this mode.")
    decision: Decision | None = Field(
        None, description="With pending, those that wait for approval."
    )
    read_only: Annotated[bool | None, Since("1.1")] = paging.only(
        "those that the caller may only look at, or only the others"
    )
    host: Annotated[paging.Text | None, Since("1.2")] = Field(
        None, description="Those that this host serves, or should. For admins."
    )


def index(context: RequestContext, query: BindingQuery) -> Reply:
    """List bindings.

    Lists those on the project's networks, and those of its channels. An
    admin sees all. From microversion 1.1, it also lists those that are open
    to the project's servers on other projects' networks, as ``read_only``.
    """
    context.access.require(policy.SHOW)
    if query.host is not None:
        context.access.require(policy.SHOW_HOSTS)
    # Of the two columns that hold the network, this is the one with an index.
    scope = intent.bindings.c.scope_id == query.network_id
    with context.reading() as connection:
        own, shared = _visible(context), _read_only(context)
        among_shared = intent.bindings.c.id.in_(shared)
        if query.read_only is None:
            visible = own | among_shared if shared else own
        else:
            visible = among_shared if query.read_only else own
        page, marker = query.fetch(
            connection,
            intent.bindings,
            bindings.find,
            visible,
            scope if query.network_id else sa.true(),
            sa.true() if query.host is None else serving.served_by(query.host),
            channel_name=channels.name_of(intent.bindings.c.channel_id),
            network_name=_network_name(context),
        )
        page = [shared.get(each.id, each) for each in page]
        return Reply(_views(context, page, shared), marker=marker)


@reads
def show(context: RequestContext, binding_id: str) -> Reply:
    """Show a binding."""
    return _reply(context, binding_id)


def create(context: RequestContext, body: payload.Document) -> Reply:
    """Bind a channel to a network.

    It answers before any host serves the binding, so watch its ``status``.
    In port mode, its port keeps the network from being deleted. From
    microversion 1.1, binding in port mode where a rule has bound the channel
    on the link-local address switches that binding.
    """
    spec = payload.parse(BindingSpec, body)
    refusal = ""
    if spec.network_id:
        binder.refresh_network(context, spec.network_id)
        refusal = port_mode.ask_neutron(
            context, spec.network_id, spec.ip_address
        )
    elif spec.server_id:
        lookup.fetch_server(context, spec.server_id)
    return _create(context, spec, refusal)


@writes
def _create(context: RequestContext, spec: BindingSpec, refusal: str) -> Reply:
    charged = binder.bind(context, spec, refusal)
    found = binder.resolve(context, spec.scope_id, [spec.channel_id])
    # A mandatory rule may have widened it to the whole network.
    (binding,) = [x for x in found if x.server_id in (spec.server_id, None)]
    if not binding.rule_id:
        quota_check.enforce(context, charged, "bindings")
    return _reply(context, binding.id)


def update(
    context: RequestContext, binding_id: str, body: payload.Document
) -> Reply:
    """Change a binding's mode, or which Neutron ports it admits.

    The mode can be switched even where a mandatory rule wants the binding.
    """
    refusal = ""
    if body.get("ip_address"):
        address = payload.parse(
            views.BindingUpdate, {"ip_address": body["ip_address"]}
        ).ip_address
        with context.reading():
            binding, _ = lookup.binding(context, binding_id)
        refusal = port_mode.ask_neutron(context, binding.scope_id, address)
    return _update(context, binding_id, body, refusal)


@writes
def _update(
    context: RequestContext,
    binding_id: str,
    body: payload.Document,
    refusal: str,
) -> Reply:
    binding, channel = lookup.binding(context, binding_id)
    context.access.require(policy.UPDATE, binding.project_id)
    context.check_if_match(_etag(binding))
    binding.require_readable()
    extents.of_binding(context, binding)
    # A client that sends back what it was shown means no change to it.
    shown = _allocated(context, [binding]).get(binding.id)
    if shown and body.get("ip_address") == shown:
        body = body | {"ip_address": None}
    if body.get("mode", "port") != "port":
        body = {"subnet_id": None, "ip_address": None} | body
    spec = payload.patched(views.BindingUpdate, binding, body, context.version)
    if changes := payload.differences(binding, spec):
        binder.change(context, binding, channel, changes, refusal)
    return _reply(context, binding_id)


@writes
def delete(context: RequestContext, binding_id: str) -> Reply:
    """Delete a binding.

    If a rule wants the channel there, this opts the network out of it. A
    mandatory rule's binding can be deleted only in port mode, to free its
    port. The channel then stays open on the link-local address, through the
    binding that the ``Location`` header names.
    """
    binding, channel = lookup.binding(context, binding_id)
    binder.unbind(context, binding, channel)
    context.check_if_match(_etag(binding))
    for made in context.uow.resolve([binding.scope_id]).created:
        if made.channel_id == channel.id:
            return Reply(successor=f"/v1/bindings/{made.id}")
    return Reply()


@reads
def removal(context: RequestContext, binding_id: str) -> Reply:
    """Show what is left of a deleted binding.

    Once both are false, it is closed on every host, and its network can be
    deleted. The binding's project is forgotten, so knowing its id is enough.
    """
    context.access.require(policy.SHOW)
    connection = context.connection
    return Reply(
        views.Removal(
            served=reports.is_reported(connection, binding_id, time.time()),
            has_port=bool(placements.find(connection, [binding_id])),
        )
    )


def approve(
    context: RequestContext, binding_id: str, body: payload.Document
) -> Reply:
    """Approve a binding, as the owner of its channel."""
    revision = payload.parse(views.Approval, body).revision
    return _decide(context, binding_id, "approve", revision)


def reject(
    context: RequestContext, binding_id: str, body: payload.Document
) -> Reply:
    """Reject a binding, as the owner of its channel.

    If it was served, its connections are closed. It gives up its ports.
    """
    said = payload.parse(views.Rejection, body)
    return _decide(context, binding_id, "reject", said.revision, said.reason)


@writes
def _decide(
    context: RequestContext,
    binding_id: str,
    action: str,
    revision: int | None,
    reason: str | None = None,
) -> Reply:
    """:param reason: with None, an earlier rejection keeps its own."""
    binding, channel = lookup.binding(context, binding_id)
    context.access.require(
        policy.APPROVE,
        channel.project_id,
        f"only the channel's owner may {action} a binding",
    )
    context.check_if_match(_etag(binding))
    extents.of_binding(context, binding)
    if revision not in (None, binding.revision):
        raise errors.PreconditionFailed(
            "the binding has changed since you saw it, and is now "
            f"{binding.decision}; look at it again before you decide"
        )
    decision = "approved" if action == "approve" else "rejected"
    if reason is None:
        reason = binding.rejection_reason if action == "reject" else ""
    if (decision, reason) != (binding.decision, binding.rejection_reason):
        if binding.mandatory:
            raise errors.Mandatory(
                "a mandatory rule wants this binding; change the rule"
            )
        context.uow.edit_bindings(
            action, [binding], decision=decision, rejection_reason=reason
        )
        binder.resolve(context, binding.scope_id, [channel.id])
    return _reply(context, binding_id)


def _visible(context: RequestContext) -> sa.ColumnElement[bool]:
    if context.access.may(policy.LIST_ALL_PROJECTS):
        return sa.true()
    own = context.access.project_id
    visible = intent.bindings.c.project_id == own
    # With a subquery here, no tenant's list would use an index.
    if owned := context.connection.scalars(
        sa.select(intent.channels.c.id).filter_by(project_id=own)
    ).all():
        visible |= intent.bindings.c.channel_id.in_(owned)
    return visible


def _read_only(context: RequestContext) -> dict[str, Binding]:
    """Return the bindings that the caller sees for its servers' sake alone."""
    if context.access.may(policy.LIST_ALL_PROJECTS):
        return {}
    found = shared_networks.open_bindings(context)
    bound = channels.get_many(
        context.connection, {each.channel_id for each in found.values()}
    )
    return {
        key: each
        for key, each in found.items()
        if bound[each.channel_id].project_id != context.access.project_id
    }


def _network_name(context: RequestContext) -> sa.ColumnElement[str]:
    """A hidden name is empty, or searches and sorting would give it away."""
    table = observed.networks
    name = sa.select(table.c.name).where(
        table.c.id == intent.bindings.c.network_id,
        lookup.visible_networks(context)
        | table.c.id.in_(shared_networks.network_ids(context)),
    )
    return sa.func.coalesce(name.scalar_subquery(), "")


def _allocated(context: RequestContext, some: list[Binding]) -> dict[str, str]:
    """Return the addresses that Neutron chose, by binding; IPv4 if both."""
    ids = [x.id for x in some if x.mode == "port" and not x.ip_address]
    if not (ids and context.since("1.2")):
        return {}
    return {
        key: min(each.port.addresses, key=lambda x: ":" in x).partition("/")[0]
        for key, each in placements.find(context.connection, ids).items()
        if each.port and each.port.addresses
    }


def _etag(binding: Binding) -> str:
    return etag(binding.id, binding.revision)


def _reply(context: RequestContext, binding_id: str) -> Reply:
    binding, _, read_only = shared_networks.binding(context, binding_id)
    (view,) = _views(context, [binding], [binding.id] if read_only else [])
    return Reply(view, _etag(binding))


def _views(
    context: RequestContext, page: list[Binding], read_only: Collection[str]
) -> list[views.BindingView]:
    may = context.access.may
    bound = channels.for_statuses(
        context.connection, (binding.channel_id for binding in page)
    )
    statuses = reports.statuses(
        context.connection, page, bound, show_hosts=may(policy.SHOW_HOSTS)
    )
    ids = (binding.network_id for binding in page if binding.network_id)
    rows = batched.select(context.connection, observed.networks.c.id, ids)
    names = {row.id: row.name for row in rows}
    wanted = set()
    if context.since("1.1"):
        wanted = resolution.wanted_by_rules(context.connection, page, bound)
    shared = shared_networks.network_ids(context)
    allocated = _allocated(context, page)
    shown = []
    for binding in page:
        channel, status = bound[binding.channel_id], statuses[binding.id]
        sees_backends = may(channel_policy.SHOW_BACKENDS, channel.project_id)
        sees_network = may(network_policy.SHOW, binding.project_id)
        network_name = names.get(binding.network_id)
        detail = status.detail
        if binding.conflict and not sees_network:
            detail = detail.replace(binding.conflict, "its port is taken")
        urls = endpoints(binding, channel, status.addresses, status.ipv6_only)
        if status.status == "REJECTED" and context.since("1.1"):
            urls = []
            detail += " (to ask again, unbind it and bind it again)"
        inbound = channel.direction == "inbound"
        operating, usage = status.operating, status.usage
        if binding.id in read_only:
            operating, usage = operating.without_guests(), Usage()
        health = status.backends
        if context.since("1.2"):
            health = listed_backends(status, channel)
        if address := allocated.get(binding.id):
            binding = binding.model_copy(update={"ip_address": address})
        shown.append(
            views.of(
                views.BindingView,
                binding,
                channel_name=channel.name,
                network_name=network_name
                if sees_network or binding.scope_id in shared
                else None,
                endpoints=urls,
                callers=channel.callers if inbound else None,
                guest_ports=channel.ports if inbound else [],
                sources=sources(binding, channel, status.addresses),
                status=status.status,
                status_detail=detail,
                operating_status=operating.status,
                operating_status_detail=operating.detail,
                wanted_by_rule=binding.id in wanted,
                read_only=binding.id in read_only,
                usage=usage,
                ip_address_allocated=bool(address),
                awaits_agent=status.awaits_agent,
                backends=health if sees_backends else [],
                hosts=status.hosts,
            )
        )
    return shown
