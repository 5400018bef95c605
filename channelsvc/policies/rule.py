"""Who may do what with auto-bind rules, which belong to no project."""

from channelsvc.policies import base

RULES = base.Defaults()

SHOW = RULES.add(
    "rule:show",
    base.ADMIN,
    "List and show rules.",
    "GET /rules",
    "GET /rules/{rule_id}",
)
CREATE = RULES.add("rule:create", base.ADMIN, "Create a rule.", "POST /rules")
UPDATE = RULES.add(
    "rule:update", base.ADMIN, "Change a rule.", "PATCH /rules/{rule_id}"
)
DELETE = RULES.add(
    "rule:delete", base.ADMIN, "Delete a rule.", "DELETE /rules/{rule_id}"
)
