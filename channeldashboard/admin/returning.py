"""Dialogs that lead back to the table from which they were opened.

The same table is on the panel's page and on each channel's.
"""

from typing import Any
import urllib.parse

from django.http import HttpRequest
from django.utils import http

from channeldashboard import actions, dialogs


def link(url: str, back: str, **query: str) -> str:
    """Return a dialog's URL, with the URL of the tab to go back to."""
    return f"{url}?{urllib.parse.urlencode({**query, 'back': back})}"


def destination(request: HttpRequest) -> str | None:
    """Return the tab that a dialog's URL names, unless it is elsewhere."""
    back: str = request.GET.get("back", "")
    is_local = http.url_has_allowed_host_and_scheme(back, allowed_hosts=None)
    return back if is_local and "?" in back else None


class Dialog(actions.Dialog):
    def get_link_url(self, row: Any = None) -> str:
        table = self.table
        # A filter or a page's marker could hide a new row.
        unfiltered = f"{table.request.path}?tab={table.query['tab']}"
        back = table.get_full_url() if row else unfiltered
        return link(self.address(row), back, **self.parameters(row))

    def address(self, row: Any) -> str:
        """Return the dialog's URL, without a query."""
        return str(super().get_link_url(row))

    def parameters(self, row: Any) -> dict[str, str]:
        return {}


class FormView(dialogs.FormView):
    def get_success_url(self) -> str:
        return destination(self.request) or super().get_success_url()

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        context = super().get_context_data(**given)
        return context | {"submit_url": self.request.get_full_path()}
