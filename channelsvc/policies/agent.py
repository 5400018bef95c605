"""Who may see agents, which belong to no project."""

from channelsvc.policies import base

SHOW = "agent:show"
DELETE = "agent:delete"

RULES = [
    base.default(
        SHOW,
        base.ADMIN,
        "List and show agents.",
        "GET /agents",
        "GET /agents/{host}",
    ),
    base.default(
        DELETE,
        base.ADMIN,
        "Forget a retired host.",
        "DELETE /agents/{host}",
    ),
]
