"""The role checks that the other default rules are built from."""

from typing import Any

from oslo_policy import policy

IS_ADMIN = "context_is_admin"
IS_MEMBER = "project_member"
ADMIN = f"rule:{IS_ADMIN}"
READER = f"{ADMIN} or rule:project_reader"
MEMBER = f"{ADMIN} or rule:project_member"

# Keystone implies the lesser roles; a static token file may not.
RULES = [
    policy.RuleDefault(IS_ADMIN, "role:admin", "A cloud admin."),
    policy.RuleDefault(
        "project_manager",
        "role:manager and project_id:%(project_id)s",
        "A manager of the project that the action is about.",
    ),
    policy.RuleDefault(
        IS_MEMBER,
        "rule:project_manager or (role:member and project_id:%(project_id)s)",
        "A member or manager of that project.",
    ),
    policy.RuleDefault(
        "project_reader",
        "rule:project_member or (role:reader and project_id:%(project_id)s)",
        "A reader, member or manager of that project.",
    ),
]


class Defaults(list[policy.RuleDefault]):
    """The default rules of one resource."""

    def add(self, name: str, check: str, text: str, *operations: str) -> str:
        """Add a rule and return its name. An operation is ``METHOD PATH``."""
        described: list[Any] = [
            {"method": method, "path": f"/v1{path}"}
            for method, path in map(str.split, operations)
        ]
        self.append(
            policy.DocumentedRuleDefault(
                name, check, text, described, scope_types=["system", "project"]
            )
        )
        return name
