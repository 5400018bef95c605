"""Quotas, which also hold each project's delegation."""

from typing import Any

import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads, writes
from channelsvc.api.operations import lookup, quota_check
from channelsvc.api.schema import paging, payload, views
from channelsvc.api.schema.route import Reply, etag
from channelsvc.db.intent import quotas
from channelsvc.db.tables import intent
from channelsvc.model import errors
from channelsvc.model.intent import quota
from channelsvc.model.intent.quota import QuotaSpec
from channelsvc.policies import quota as policy


class QuotaQuery(paging.Page):
    SORT_KEYS = ("project_id",)
    NAMES, IDS = ("project_id",), ()


def index(context: RequestContext, query: QuotaQuery) -> Reply:
    """List the projects that have a quota of their own."""
    context.access.require(policy.LIST)

    def find(connection: sa.Connection, select: sa.Select[Any]) -> list[Any]:
        return _views(context, quotas.find(connection, select))

    with context.reading() as connection:
        page, marker = query.fetch(connection, intent.quotas, find)
    return Reply(page, marker=marker)


def defaults(context: RequestContext) -> Reply:
    """Show the quota of a project that has none of its own."""
    context.access.require(policy.SHOW)
    counts = quota_check.in_force(context.resources.conf, QuotaSpec())
    return Reply(views.Counts(**counts))


@reads
def show(context: RequestContext, project_id: str) -> Reply:
    """Show a project's quota and usage."""
    return _reply(context, project_id, _find(context, project_id))


@writes
def update(
    context: RequestContext, project_id: str, body: payload.Document
) -> Reply:
    """Change a project's quota.

    Lowering a number deletes nothing. Narrowing ``backend_cidrs`` cuts the
    project's channels off from the backends that fall outside, and
    turning ``port_backends`` off cuts them off from its Neutron ports.
    """
    before = _find_for_update(context, project_id)
    if (
        isinstance(before, quota.UnreadableQuota)
        and "backend_cidrs" not in body
    ):
        raise errors.Unreadable(
            "backend_cidrs: this release cannot read the stored value, so it "
            "allows none; set it too, or delete the quota"
        )
    after = payload.patched(QuotaSpec, before, body, context.version)
    context.uow.set_quota(project_id, after)
    return _reply(context, project_id, after)


@writes
def delete(context: RequestContext, project_id: str) -> None:
    """Take a project back to the default quota, which ends any delegation."""
    _find_for_update(context, project_id)
    context.uow.set_quota(project_id, QuotaSpec())


def _find(context: RequestContext, project_id: str) -> QuotaSpec:
    if not context.access.may(policy.SHOW, project_id):
        raise lookup.missing("project", project_id)
    return quotas.get(context.connection, project_id)


def _find_for_update(context: RequestContext, project_id: str) -> QuotaSpec:
    spec = _find(context, project_id)
    context.access.require(policy.UPDATE, project_id)
    context.check_if_match(etag(project_id, spec))
    return spec


def _reply(context: RequestContext, project_id: str, spec: QuotaSpec) -> Reply:
    (view,) = _views(context, {project_id: spec})
    return Reply(view, etag(project_id, spec))


def _views(
    context: RequestContext, specs: dict[str, QuotaSpec]
) -> list[views.QuotaView]:
    used = quotas.usage(context.connection, list(specs))
    return [
        views.QuotaView(
            **quota_check.in_force(context.resources.conf, spec),
            project_id=project_id,
            backend_cidrs=spec.backend_cidrs,
            port_backends=spec.port_backends,
            defaulted=[name for name, own in spec if own is None],
            usage=views.Counts(
                **{name: counts[project_id] for name, counts in used.items()}
            ),
        )
        for project_id, spec in specs.items()
    ]
