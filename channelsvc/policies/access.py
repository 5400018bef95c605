"""Policy: what the caller of one request may do."""

import logging
import threading
from typing import Any

from oslo_config import cfg
from oslo_context import context
from oslo_policy import policy

from channelsvc import policies
from channelsvc.model import errors
from channelsvc.policies import base

LOG = logging.getLogger(__name__)


class Policy:
    """The oslo.policy enforcer. An edit applies from the next request."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._enforcer = policies.get_enforcer(conf)
        # The enforcer has no defaults for a moment while it reloads.
        self._lock = threading.Lock()
        try:
            self._enforcer.load_rules()
        except (ValueError, AttributeError) as error:
            raise ValueError(f"the policy file is broken: {error}") from None

    def reload(self) -> None:
        """Read the policy files, if they have changed."""
        with self._lock:
            self._enforcer.use_conf = True
            try:
                self._enforcer.load_rules()
            except (ValueError, AttributeError, OSError) as error:
                # The next check loads again, which puts the defaults back.
                LOG.error("Keeping the last good policy: %s", error)
            else:
                # Otherwise every check would search for the files again.
                self._enforcer.use_conf = False

    def permits(
        self, rule: str, target: dict[str, str], credentials: dict[str, Any]
    ) -> bool:
        with self._lock:
            try:
                return bool(self._enforcer.enforce(rule, target, credentials))
            except policy.InvalidScope:
                return False


class Access:
    """Checks one caller against the policy, and caches the answers."""

    def __init__(self, rules: Policy, caller: context.RequestContext) -> None:
        self._policy = rules
        self.project_id = caller.project_id
        # oslo.policy compares as text, so None would be the project "None".
        self._credentials = {
            key: value
            for key, value in caller.to_policy_values().items()
            if value is not None
        }
        self._answers: dict[tuple[str, str | None], bool] = {}

    def may(self, rule: str, project_id: str | None = None) -> bool:
        """:param project_id: whose object it is; by default the caller's."""
        key = rule, project_id or self.project_id
        if key not in self._answers:
            # Overrides often say is_admin:True, which elsewhere in OpenStack
            # means context_is_admin. Within that rule, it is the admin role.
            if rule == base.IS_ADMIN:
                if not self._answers:
                    self._policy.reload()
                roles = self._credentials["roles"]
                is_admin = "admin" in map(str.lower, roles)
            else:
                is_admin = self.may(base.IS_ADMIN, project_id)
            self._answers[key] = self._policy.permits(
                rule,
                {"project_id": key[1] or ""},
                self._credentials | {"is_admin": is_admin},
            )
        return self._answers[key]

    def require(
        self, rule: str, project_id: str | None = None, why: str = ""
    ) -> None:
        if not self.may(rule, project_id):
            raise errors.Forbidden(
                f"{why or 'your roles do not allow this'} (policy {rule})"
            )
