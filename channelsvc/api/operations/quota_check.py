"""Holding projects to their quotas."""

from typing import Literal

from oslo_config import cfg

from channelsvc.api.context.request_context import RequestContext
from channelsvc.db.intent import quotas
from channelsvc.db.locks import Extent
from channelsvc.model import errors
from channelsvc.model.intent.quota import UNLIMITED, QuotaSpec


def in_force(conf: cfg.ConfigOpts, spec: QuotaSpec) -> dict[str, int]:
    """Return a quota's counts, with the configured default for each null."""
    own = {"channels": spec.channels, "bindings": spec.bindings}
    return {x: conf.quota[x] if n is None else n for x, n in own.items()}


def enforce(
    context: RequestContext,
    project_id: str,
    counted: Literal["channels", "bindings"],
) -> None:
    """Refuse a change that has taken a project over its quota."""
    context.uow.stay_within(Extent.of(project_id))
    spec = quotas.get(context.connection, project_id)
    limit = in_force(context.resources.conf, spec)[counted]
    if limit == UNLIMITED:
        return
    used = quotas.usage(context.connection, [project_id])[counted]
    if used[project_id] > limit:
        raise errors.OverQuota(
            f"project {project_id} has a quota of {limit} {counted}; delete "
            "some, or ask an admin to raise it"
        )
