"""Every project's bindings, and the queue of those that await approval."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from channelclient.client import Client
from channelclient.resources import Binding
from channeldashboard import actions, api, bindings, columns
from channeldashboard.admin import projects


class _Decision(actions.Batch):
    policy_rules = api.rule("binding:approve")
    decision: str

    def get_policy_target(
        self, request: HttpRequest, datum: Any
    ) -> dict[str, str | None]:
        # The rule is about the channel's project, which a binding omits.
        return {}

    def allowed(self, request: HttpRequest, binding: Binding | None) -> bool:
        return not binding or not (
            binding.mandatory or binding.decision == self.decision
        )


class Approve(_Decision):
    name = "approve"
    label = _("Approve")
    done = _("Approved: %s")
    icon = "check"
    decision = "approved"

    def apply(self, client: Client, identifier: str) -> None:
        client.bindings.approve(identifier)


class Reject(_Decision):
    name = "reject"
    label = _("Reject")
    done = _("Rejected: %s")
    help_text = bindings.Unbind.help_text
    icon = "ban"
    action_type = "danger"
    decision = "rejected"

    def apply(self, client: Client, identifier: str) -> None:
        client.bindings.reject(identifier)


class Bindings(bindings.BindingTable):
    dashboard = "admin"
    project = projects.Column()

    class Meta:
        name = "bindings"
        verbose_name = _("Bindings")
        columns = (
            *("channel", "project", "network"),
            *("status", "operating", "endpoints", "usage"),
        )
        row_actions = (bindings.Diagnose, Approve, Reject, bindings.Unbind)

    def fetch(self, client: Client) -> Sequence[Binding]:
        return self.page(client.bindings, "created_at")


class Queue(Bindings):
    # A row must not move while an admin reaches for its button.
    live = False
    asked = columns.time_since("created_at", _("Waiting For"))

    class Meta:
        name = "approvals"
        verbose_name = _("Approvals")
        columns = ("channel", "project", "network", "asked")
        table_actions = (Approve, Reject)
        row_actions = (Approve, Reject)

    def fetch(self, client: Client) -> Sequence[Binding]:
        return self.page(client.bindings, "created_at", decision="pending")
