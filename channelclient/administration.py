"""What admins look after: auto-bind rules, quotas and agents."""

from typing import Unpack

from channelclient import fields
from channelclient.collection import Deletable, Editable, Findable
from channelclient.resources import Agent, Quota, Rule


class Rules(Findable[Rule], Editable[Rule]):
    """Auto-bind rules."""

    _model, _kind = Rule, "rule"

    def create(self, **values: Unpack[fields.NewRule]) -> Rule:
        """Bind a channel to every network that matches, now and later."""
        return self._one("POST", fields=values)

    def update(
        self,
        id: str,
        *,
        if_match: str | None = None,
        **changes: Unpack[fields.RuleChanges],
    ) -> Rule:
        """Change the fields that are given; bindings follow."""
        return self._one("PATCH", id, fields=changes, if_match=if_match)


class Quotas(Editable[Quota]):
    """Quotas, by project id. Deleting one restores the defaults."""

    _model, _kind = Quota, "quota"

    def defaults(self) -> Quota:
        """Return the quota of a project that has none of its own."""
        return self.get("defaults")

    def update(
        self,
        id: str,
        *,
        if_match: str | None = None,
        **changes: Unpack[fields.QuotaChanges],
    ) -> Quota:
        """Change a project's limits, or the CIDRs delegated to it."""
        return self._one("PATCH", id, fields=changes, if_match=if_match)


class Agents(Deletable[Agent]):
    """Agents, by host name."""

    _model, _kind = Agent, "agent"

    def update(self, id: str, *, drain: bool) -> Agent:
        """Drain a gateway, or stop draining it. Its ports move afterwards."""
        return self._one("PATCH", id, fields={"drain": drain})
