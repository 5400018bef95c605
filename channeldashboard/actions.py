"""Base classes of the actions that tables show as buttons."""

from collections.abc import Sequence
from typing import Any

from django import shortcuts
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from horizon import messages, tables

from channelclient import errors
from channelclient.client import Client
from channeldashboard import api


class OwnedTarget:
    """Checks policy for the project that owns the row."""

    def get_policy_target(
        self, request: HttpRequest, datum: Any
    ) -> dict[str, str | None]:
        return {"project_id": getattr(datum, "project_id", None)}


class Dialog(OwnedTarget, tables.LinkAction):
    """An action that opens a form in a dialog."""

    classes: tuple[str, ...] = ("ajax-modal",)


class Batch(OwnedTarget, tables.BatchAction):
    """Acts on each chosen row. Unlike Horizon's, it says why one failed."""

    #: The button's label, and the message for rows that succeeded.
    label: str
    done: str

    def apply(self, client: Client, identifier: str) -> object:
        """Act on one row. A string is shown in place of ``done``."""
        raise NotImplementedError

    def action_present(self, count: int) -> str:
        return self.label

    action_past = action_present

    def handle(
        self, table: Any, request: HttpRequest, identifiers: Sequence[str]
    ) -> HttpResponse:
        names = {
            table.get_object_id(row): table.get_object_display(row)
            for row in table.data
        }
        client, succeeded = api.client(request), []
        for identifier in identifiers:
            name = names.get(identifier) or identifier
            try:
                outcome = self.apply(client, identifier)
            except errors.ChannelError as error:
                reason = api.explain(error, {identifier: name})
                words = {"name": name, "reason": reason}
                messages.error(request, _("%(name)s: %(reason)s") % words)
                if isinstance(error, errors.Unreachable):
                    break
            else:
                if isinstance(outcome, str):
                    words = {"name": name, "reason": outcome}
                    messages.info(request, _("%(name)s: %(reason)s") % words)
                else:
                    succeeded.append(name)
        if succeeded:
            messages.success(request, self.done % ", ".join(succeeded))
        return shortcuts.redirect(self.get_success_url(request))


class Removal(Batch):
    """A destructive action, which asks for confirmation."""

    action_type = "danger"
    icon = "trash"
