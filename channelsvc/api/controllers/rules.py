"""The handlers for auto-bind rules."""

from pydantic import Field
import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads, writes
from channelsvc.api.operations import lookup
from channelsvc.api.schema import paging, payload, views
from channelsvc.api.schema.route import Reply, etag
from channelsvc.db import batched
from channelsvc.db.intent import channels, rules, sharing
from channelsvc.db.observed import marks, networks
from channelsvc.db.tables import intent
from channelsvc.model import errors, text
from channelsvc.model.intent import history, kinds, server_rule
from channelsvc.model.intent.binding_resolution import METADATA, ClaimConflict
from channelsvc.model.intent.channel import Channel
from channelsvc.model.intent.rule import Rule, RuleSpec
from channelsvc.policies import rule as policy


class RuleQuery(paging.Page):
    SORT_KEYS = (*paging.KEYS, "name", "channel_id")
    NAMES, IDS = ("name", "channel_name"), ("id", "channel_id")

    name: paging.Text | None = paging.only("this name")
    channel_id: text.Uuid | None = Field(None, description="Of this channel.")
    mandatory: bool | None = paging.only("mandatory, or optional, rules")
    enabled: bool | None = paging.only("enabled, or disabled, rules")


def index(context: RequestContext, query: RuleQuery) -> Reply:
    """List rules."""
    context.access.require(policy.SHOW)
    with context.reading() as connection:
        page, marker = query.fetch(
            connection,
            intent.rules,
            rules.find,
            channel_name=channels.name_of(intent.rules.c.channel_id),
        )
        return Reply(_views(connection, page), marker=marker)


@reads
def show(context: RequestContext, rule_id: str) -> Reply:
    """Show a rule."""
    return _reply(context.connection, _find(context, rule_id))


def create(context: RequestContext, body: payload.Document) -> Reply:
    """Create a rule.

    It binds the networks that match now before it answers, and others as
    they appear. It binds only for projects that may use the channel. A rule
    for servers binds them soon after it answers.
    """
    context.access.require(policy.CREATE)
    return _create(context, payload.parse(RuleSpec, body))


@writes
def _create(context: RequestContext, spec: RuleSpec) -> Reply:
    rule = Rule(**dict(spec), **history.new())
    _check(context, None, rule)
    rules.insert(context.connection, [rule])
    context.uow.record("rule", "create", rule)
    context.uow.apply_rule(rule)
    return _reply(context.connection, rule)


@writes
def update(
    context: RequestContext, rule_id: str, body: payload.Document
) -> Reply:
    """Change a rule.

    Its bindings are deleted from the networks that no longer match.
    """
    rule = before = _find(context, rule_id)
    context.access.require(policy.UPDATE)
    context.check_if_match(_etag(before), before.revision)
    before.require_readable()
    spec = payload.patched(RuleSpec, before, body, context.version)
    if changes := payload.differences(before, spec):
        for field in sorted(changes.keys() & {"channel_id", "servers"}):
            raise errors.Invalid(
                f"{field}: cannot be changed; create another rule"
            )
        rule = before.revised(**changes)
        _check(context, before, rule)
        rules.update(context.connection, [rule])
        context.uow.record("rule", "update", rule, changed=sorted(changes))
        if rule.servers:
            context.uow.apply_server_rule(before, rule)
        else:
            context.uow.apply_rule(rule, before)
    return _reply(context.connection, rule)


@writes
def delete(context: RequestContext, rule_id: str) -> None:
    """Delete a rule, and the bindings that no other rule wants."""
    rule = _find(context, rule_id)
    context.access.require(policy.DELETE)
    context.check_if_match(_etag(rule), rule.revision)
    rules.delete(context.connection, [rule_id])
    context.uow.record("rule", "delete", rule)
    context.uow.apply_server_rule(rule, None)
    context.uow.apply_rule(rule)


def _find(context: RequestContext, rule_id: str) -> Rule:
    if context.access.may(policy.SHOW):
        for rule in rules.where(context.connection, id=rule_id):
            return rule
    raise lookup.missing("rule", rule_id)


def _check(context: RequestContext, before: Rule | None, rule: Rule) -> None:
    """Refuse a rule, or an addition to one, that could bind nothing."""
    channel = lookup.channel(context, rule.channel_id)
    if rule.servers and (rule.enabled or before is None):
        _check_for_servers(context, rule, channel)
    elif before is None:
        _check_channel(channel)
    shares = sharing.of_channel(context.connection, channel.id)
    old_networks = before.network_ids if before else []
    old_projects = before.project_ids if before else []
    network_ids = set(rule.network_ids) - set(old_networks)
    projects = {
        x: "project_ids" for x in rule.project_ids if x not in old_projects
    }
    for network in networks.summaries_of(context.connection, network_ids):
        projects[network.project_id] = "network_ids"
    for project_id, field in sorted(projects.items()):
        if not sharing.may_use(channel, shares, project_id):
            raise errors.Conflict(
                f"{field}: project {project_id} may not use channel "
                f"{channel.name!r}; share it, or make it public, first"
            )
    if not (before or projects) and channel.visibility == "private":
        raise errors.Conflict(
            f"channel_id: channel {channel.name!r} is private; share it or "
            "make it public first, or match its own project's networks"
        )


def _check_for_servers(
    context: RequestContext, rule: Rule, channel: Channel
) -> None:
    channel.require_readable()
    trusted = context.resources.conf.inventory.trusted_projects
    if fault := server_rule.fault(rule, channel, trusted):
        raise errors.Invalid(fault)
    if rule.link == "network":
        _check_port(channel)


def _check_channel(channel: Channel) -> None:
    channel.require_readable()
    kind = channel.kind
    if not channel.ports or (
        isinstance(kind, kinds.Rpc) and kind.rpc.needs_alias
    ):
        raise errors.Invalid(
            f"channel_id: channel {channel.name!r} can be bound only to "
            "servers, and a rule binds networks unless servers is true"
        )
    _check_port(channel)


def _check_port(channel: Channel) -> None:
    if channel.is_nova_metadata:
        return
    transport, port = METADATA
    if port in channel.ports and transport in channel.kind.transports:
        conflict = ClaimConflict(METADATA, None)
        raise errors.PortConflict(
            f"channel_id: rules bind on the link-local address, where "
            f"{conflict.describe()}; give the channel another port"
        )


def _etag(rule: Rule) -> str:
    return etag(rule.id, rule.revision)


def _reply(connection: sa.Connection, rule: Rule) -> Reply:
    return Reply(_views(connection, [rule])[0], _etag(rule))


def _views(
    connection: sa.Connection, page: list[Rule]
) -> list[views.RuleView]:
    bound = channels.get_many(connection, (r.channel_id for r in page))
    ids = [rule.id for rule in page]
    unbound = marks.UNBOUND.get(connection, ids)
    counts = batched.count(connection, intent.bindings.c.rule_id, ids)
    return [
        views.of(
            views.RuleView,
            rule,
            channel_name=bound[rule.channel_id].name,
            binding_count=counts[rule.id],
            status_detail=unbound.get(rule.id, ""),
        )
        for rule in page
    ]
