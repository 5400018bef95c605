"""Who may do what with auto-bind rules, which belong to no project."""

from channelsvc.policies import base

SHOW = "rule:show"
CREATE = "rule:create"
UPDATE = "rule:update"
DELETE = "rule:delete"

RULES = [
    base.default(
        SHOW,
        base.ADMIN,
        "List and show rules.",
        "GET /rules",
        "GET /rules/{rule_id}",
    ),
    base.default(
        CREATE,
        base.ADMIN,
        "Create a rule.",
        "POST /rules",
    ),
    base.default(
        UPDATE,
        base.ADMIN,
        "Change a rule.",
        "PATCH /rules/{rule_id}",
    ),
    base.default(
        DELETE,
        base.ADMIN,
        "Delete a rule.",
        "DELETE /rules/{rule_id}",
    ),
]
