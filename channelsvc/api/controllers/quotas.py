"""Quotas, which also hold each project's delegation."""

from typing import Any, Literal

import sqlalchemy as sa

from channelsvc.api.context.request_context import Call, Reply, etag
from channelsvc.api.operations import lookup
from channelsvc.api.schema import paging, payload, views
from channelsvc.db.intent import quotas
from channelsvc.db.tables import intent
from channelsvc.db.unit_of_work import Change
from channelsvc.model import errors
from channelsvc.model.intent import quota
from channelsvc.model.intent.quota import QuotaSpec
from channelsvc.policies import quota as policy

Counted = Literal["channels", "bindings"]


class QuotaQuery(paging.Page):
    SORT_KEYS = ("project_id",)


def index(call: Call, query: QuotaQuery) -> Reply:
    """List the projects that have a quota of their own."""
    call.access.require(policy.LIST)
    with call.reading() as connection:

        def find(select: sa.Select[Any]) -> list[views.QuotaView]:
            return _views(call, connection, quotas.find(connection, select))

        page, marker = query.fetch(connection, intent.quotas, find, sa.true())
    return Reply(page, marker=marker)


def defaults(call: Call) -> Reply:
    """Show the quota of a project that has none of its own."""
    call.access.require(policy.SHOW)
    return Reply(views.Counts(**_in_force(call, QuotaSpec())))


def show(call: Call, project_id: str) -> Reply:
    """Show a project's quota and usage."""
    with call.reading() as connection:
        spec = _find(call, connection, project_id)
        return _reply(call, connection, project_id, spec)


def update(call: Call, project_id: str, body: payload.Document) -> Reply:
    """Change a project's quota.

    Lowering a number deletes nothing. Narrowing ``backend_cidrs`` cuts the
    project's channels off from the backends that fall outside.
    """

    def work(change: Change) -> Reply:
        before = _controlled(call, change, project_id)
        after = payload.patched(QuotaSpec, before, body)
        change.set_quota(project_id, after)
        return _reply(call, change.connection, project_id, after)

    return call.change(work)


def delete(call: Call, project_id: str) -> Reply:
    """Take a project back to the default quota, which ends any delegation."""

    def work(change: Change) -> None:
        _controlled(call, change, project_id)
        change.set_quota(project_id, QuotaSpec())

    call.change(work)
    return Reply()


def enforce(
    call: Call, change: Change, project_id: str, counted: Counted
) -> None:
    """Refuse a change that has taken a project over its quota."""
    connection = change.connection
    limit = _in_force(call, quotas.get(connection, project_id))[counted]
    if limit == quota.UNLIMITED:
        return
    if quotas.usage(connection, [project_id])[counted][project_id] > limit:
        raise errors.OverQuota(
            f"project {project_id} has a quota of {limit} {counted}; delete "
            "some, or ask an admin to raise it"
        )


def _find(call: Call, connection: sa.Connection, project_id: str) -> QuotaSpec:
    if not call.access.may(policy.SHOW, project_id):
        raise lookup.missing("project", project_id)
    return quotas.get(connection, project_id)


def _controlled(call: Call, change: Change, project_id: str) -> QuotaSpec:
    spec = _find(call, change.connection, project_id)
    call.access.require(policy.UPDATE, project_id)
    call.expect(etag(project_id, spec))
    return spec


def _in_force(call: Call, spec: QuotaSpec) -> dict[str, int]:
    configured = call.resources.conf.quota
    return {
        name: configured[name] if own is None else own
        for name, own in spec
        if name in views.Counts.model_fields
    }


def _reply(
    call: Call, connection: sa.Connection, project_id: str, spec: QuotaSpec
) -> Reply:
    (view,) = _views(call, connection, {project_id: spec})
    return Reply(view, etag(project_id, spec))


def _views(
    call: Call, connection: sa.Connection, specs: dict[str, QuotaSpec]
) -> list[views.QuotaView]:
    used = quotas.usage(connection, list(specs))
    return [
        views.QuotaView(
            **_in_force(call, spec),
            project_id=project_id,
            backend_cidrs=spec.backend_cidrs,
            usage=views.Counts(
                **{name: counts[project_id] for name, counts in used.items()}
            ),
        )
        for project_id, spec in specs.items()
    ]
