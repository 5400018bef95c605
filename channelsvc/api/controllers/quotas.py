"""Quotas, which also hold each project's delegation."""

from typing import Any, Literal

import sqlalchemy as sa

from channelsvc.api.context.request_context import Reply, RequestContext, etag
from channelsvc.api.operations import lookup
from channelsvc.api.schema import paging, payload, views
from channelsvc.db.intent import quotas
from channelsvc.db.tables import intent
from channelsvc.db.unit_of_work import UnitOfWork
from channelsvc.model import errors
from channelsvc.model.intent import quota
from channelsvc.model.intent.quota import QuotaSpec
from channelsvc.policies import quota as policy

Counted = Literal["channels", "bindings"]


class QuotaQuery(paging.Page):
    SORT_KEYS = ("project_id",)


def index(context: RequestContext, query: QuotaQuery) -> Reply:
    """List the projects that have a quota of their own."""
    context.access.require(policy.LIST)
    with context.reading() as connection:

        def find(select: sa.Select[Any]) -> list[views.QuotaView]:
            return _views(context, connection, quotas.find(connection, select))

        page, marker = query.fetch(connection, intent.quotas, find, sa.true())
    return Reply(page, marker=marker)


def defaults(context: RequestContext) -> Reply:
    """Show the quota of a project that has none of its own."""
    context.access.require(policy.SHOW)
    return Reply(views.Counts(**_in_force(context, QuotaSpec())))


def show(context: RequestContext, project_id: str) -> Reply:
    """Show a project's quota and usage."""
    with context.reading() as connection:
        spec = _find(context, connection, project_id)
        return _reply(context, connection, project_id, spec)


def update(
    context: RequestContext, project_id: str, body: payload.Document
) -> Reply:
    """Change a project's quota.

    Lowering a number deletes nothing. Narrowing ``backend_cidrs`` cuts the
    project's channels off from the backends that fall outside.
    """

    def work(uow: UnitOfWork) -> Reply:
        before = _controlled(context, uow, project_id)
        after = payload.patched(QuotaSpec, before, body)
        uow.set_quota(project_id, after)
        return _reply(context, uow.connection, project_id, after)

    return context.transaction(work)


def delete(context: RequestContext, project_id: str) -> Reply:
    """Take a project back to the default quota, which ends any delegation."""

    def work(uow: UnitOfWork) -> None:
        _controlled(context, uow, project_id)
        uow.set_quota(project_id, QuotaSpec())

    context.transaction(work)
    return Reply()


def enforce(
    context: RequestContext, uow: UnitOfWork, project_id: str, counted: Counted
) -> None:
    """Refuse a change that has taken a project over its quota."""
    connection = uow.connection
    limit = _in_force(context, quotas.get(connection, project_id))[counted]
    if limit == quota.UNLIMITED:
        return
    if quotas.usage(connection, [project_id])[counted][project_id] > limit:
        raise errors.OverQuota(
            f"project {project_id} has a quota of {limit} {counted}; delete "
            "some, or ask an admin to raise it"
        )


def _find(
    context: RequestContext, connection: sa.Connection, project_id: str
) -> QuotaSpec:
    if not context.access.may(policy.SHOW, project_id):
        raise lookup.missing("project", project_id)
    return quotas.get(connection, project_id)


def _controlled(
    context: RequestContext, uow: UnitOfWork, project_id: str
) -> QuotaSpec:
    spec = _find(context, uow.connection, project_id)
    context.access.require(policy.UPDATE, project_id)
    context.check_if_match(etag(project_id, spec))
    return spec


def _in_force(context: RequestContext, spec: QuotaSpec) -> dict[str, int]:
    configured = context.resources.conf.quota
    return {
        name: configured[name] if own is None else own
        for name, own in spec
        if name in views.Counts.model_fields
    }


def _reply(
    context: RequestContext,
    connection: sa.Connection,
    project_id: str,
    spec: QuotaSpec,
) -> Reply:
    (view,) = _views(context, connection, {project_id: spec})
    return Reply(view, etag(project_id, spec))


def _views(
    context: RequestContext,
    connection: sa.Connection,
    specs: dict[str, QuotaSpec],
) -> list[views.QuotaView]:
    used = quotas.usage(connection, list(specs))
    return [
        views.QuotaView(
            **_in_force(context, spec),
            project_id=project_id,
            backend_cidrs=spec.backend_cidrs,
            usage=views.Counts(
                **{name: counts[project_id] for name, counts in used.items()}
            ),
        )
        for project_id, spec in specs.items()
    ]
