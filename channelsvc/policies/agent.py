"""Who may see agents, which belong to no project."""

from channelsvc.policies import base

RULES = base.Defaults()

SHOW = RULES.add(
    "agent:show",
    base.ADMIN,
    "List and show agents.",
    "GET /agents",
    "GET /agents/{host}",
)
UPDATE = RULES.add(
    "agent:update",
    base.ADMIN,
    "Drain a gateway, or stop draining it.",
    "PATCH /agents/{host}",
)
DELETE = RULES.add(
    "agent:delete",
    base.ADMIN,
    "Forget a retired host.",
    "DELETE /agents/{host}",
)
