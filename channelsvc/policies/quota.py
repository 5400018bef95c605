"""Who may see and set quotas."""

from channelsvc.policies import base

RULES = base.Defaults()

SHOW = RULES.add(
    "quota:show",
    base.READER,
    "Show a project's quota and usage, or the defaults.",
    "GET /quotas/{project_id}",
    "GET /quotas/defaults",
)
LIST = RULES.add(
    "quota:list",
    base.ADMIN,
    "List the projects that have a quota of their own.",
    "GET /quotas",
)
UPDATE = RULES.add(
    "quota:update",
    base.ADMIN,
    "Set or reset a quota, and so delegate channels to a project.",
    "PATCH /quotas/{project_id}",
    "DELETE /quotas/{project_id}",
)
