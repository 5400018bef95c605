"""Who may see and set quotas."""

from channelsvc.policies import base

SHOW = "quota:show"
LIST = "quota:list"
UPDATE = "quota:update"

RULES = [
    base.default(
        SHOW,
        base.READER,
        "Show a project's quota and usage, or the defaults.",
        "GET /quotas/{project_id}",
        "GET /quotas/defaults",
    ),
    base.default(
        LIST,
        base.ADMIN,
        "List the projects that have a quota of their own.",
        "GET /quotas",
    ),
    base.default(
        UPDATE,
        base.ADMIN,
        "Set or reset a quota, and so delegate channels to a project.",
        "PATCH /quotas/{project_id}",
        "DELETE /quotas/{project_id}",
    ),
]
