"""Every project's bindings, and the queue of those that await approval."""

from collections.abc import Sequence
import contextlib
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from channelclient import errors
from channelclient.client import Client
from channelclient.resources import Binding
from channeldashboard import actions, api, bindings, columns
from channeldashboard.admin import channels, decisions, projects, returning


class _Decision:
    policy_rules = api.rule("binding:approve")
    #: The decisions so far for which it is offered.
    follows: tuple[str, ...]

    def get_policy_target(
        self, request: HttpRequest, datum: Any
    ) -> dict[str, str | None]:
        # The rule is about the channel's project, which a binding omits.
        return {}

    def allowed(self, request: HttpRequest, binding: Binding | None) -> bool:
        return not binding or (
            binding.decision in self.follows and not binding.mandatory
        )


class Approve(_Decision, actions.Batch):
    name = "approve"
    label = _("Approve")
    done = _("Approved: %s")
    icon = "check"
    follows = ("pending",)

    def handle(
        self, table: Any, request: HttpRequest, identifiers: Sequence[str]
    ) -> HttpResponse:
        # Messages name the table's rows, which a decided binding has left.
        client = api.client(request)
        with contextlib.suppress(errors.ChannelError):
            for gone in set(identifiers) - {row.id for row in table.data}:
                table.data.append(client.bindings.get(gone))
        return super().handle(table, request, identifiers)

    def apply(self, client: Client, identifier: str) -> None:
        # The page may be older than another admin's decision.
        binding = client.bindings.get(identifier)
        if binding.decision == "rejected":
            raise errors.ChannelError(
                _("Not approved, as someone has decided meanwhile. %s")
                % decisions.standing(binding)
            )
        client.bindings.approve(identifier, revision=binding.revision)


class _DecisionDialog(_Decision, returning.Dialog):
    def address(self, binding: Binding | None) -> str:
        return super().address(None)

    def parameters(self, binding: Binding | None) -> dict[str, str]:
        return {"id": binding.id} if binding else {}


class Reconsider(_DecisionDialog):
    name = "reconsider"
    verbose_name = _("Approve")
    url = "horizon:admin:channels:approve"
    follows = ("rejected",)


class Reject(_DecisionDialog):
    name = "reject"
    verbose_name = _("Reject")
    url = "horizon:admin:channels:reject"
    icon = "ban"
    action_type = "danger"
    follows = ("pending", "approved")


class RejectTicked(Reject):
    name = "reject_ticked"
    classes = ("ajax-modal", "channels-for-ticked")

    def allowed(self, request: HttpRequest, binding: Binding | None) -> bool:
        return bool(self.table.data)


class Bindings(bindings.BindingTable):
    dashboard = "admin"
    channel = channels.Column()
    project = projects.Column()

    class Meta:
        name = "bindings"
        verbose_name = _("Bindings")
        columns = (
            *("channel", "project", "network"),
            *("status", "operating", "endpoints", "usage"),
        )
        row_actions = (
            bindings.Diagnose,
            Approve,
            Reconsider,
            Reject,
            bindings.Unbind,
        )

    def fetch(self, client: Client) -> Sequence[Binding]:
        order = "channel_name,network_name"
        return self.page(client.bindings, order, **channels.scope(self))


class Queue(Bindings):
    # A row must not move while an admin reaches for its button.
    live = False
    asked = columns.time_since("created_at", _("Waiting For"))

    class Meta:
        name = "approvals"
        verbose_name = _("Approvals")
        columns = ("channel", "project", "network", "asked")
        table_actions = (Approve, RejectTicked)
        row_actions = (Approve, Reject)

    def fetch(self, client: Client) -> Sequence[Binding]:
        return self.page(client.bindings, "created_at", decision="pending")
