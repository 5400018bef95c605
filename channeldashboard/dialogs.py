"""Base classes of forms, and of the views that show them."""

import collections
from collections.abc import Iterable
from typing import Any
import urllib.parse

from django import shortcuts, urls
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from horizon import exceptions, forms, messages, tabs
from horizon.utils import http
from openstack_dashboard import policy

from channelclient import errors
from channelclient.client import Client
from channeldashboard import api, form_errors, listing


def showing(url: str, row_id: str | None) -> str:
    """Have a tab's URL open the page that holds a row, and mark the row."""
    return f"{url}&show={urllib.parse.quote(row_id)}" if row_id else url


def tab_url(dashboard: str, tab: str, show: str | None = None) -> str:
    index = urls.reverse(f"horizon:{dashboard}:channels:index")
    return showing(f"{index}?tab=channels__{tab}", show)


def choices(named: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Label ids by name, adding the id where the name is not enough."""
    pairs = list(named)
    uses = collections.Counter(name for _id, name in pairs)
    return [
        (id, name if name and uses[name] == 1 else f"{name} ({id})".lstrip())
        for id, name in pairs
    ]


def pick(
    labelled: Iterable[tuple[str, str]], empty: str = ""
) -> list[tuple[str, str]]:
    """Sort a list's entries, under an empty one so that none is chosen."""
    entries = sorted(labelled, key=lambda entry: listing.natural(entry[1]))
    return [("", empty or _("Choose one")), *entries]


class PolicyCheckedView:
    """A view that checks policy, and leaves with a message if a read fails."""

    #: The policy rule that the view needs.
    rule: str
    #: The dashboard and the tab to go back to.
    home: tuple[str, str]
    client: Client

    def get_success_url(self) -> str:
        return tab_url(*self.home)

    def dispatch(self, request: HttpRequest, **ids: Any) -> HttpResponse:
        if not policy.check(api.rule(self.rule), request):
            raise exceptions.NotAuthorized
        self.client = api.client(request)
        try:
            return super().dispatch(request, **ids)  # type: ignore[misc]
        except errors.ChannelError as error:
            status = 409 if isinstance(error, errors.ApiError) else 503
            if http.is_ajax(request) and request.method == "POST":
                # Our script shows this in the dialog, above what was typed.
                plain = "text/plain; charset=utf-8"
                return HttpResponse(api.explain(error), plain, status)
            api.report(request, error)
            if not http.is_ajax(request):
                return shortcuts.redirect(self.get_success_url())
            # A dialog that is being opened ignores a redirect, and shows the
            # messages that come with an error.
            return HttpResponse(status=status)


class ChannelTabsView(PolicyCheckedView, tabs.TabbedTableView):
    """A page of tabs about the channel that its URL names."""

    def get_tabs(self, request: HttpRequest, **ids: Any) -> Any:
        if self._tab_group is None:
            self._channel = self.client.channels.get(self.kwargs["channel_id"])
        return super().get_tabs(request, channel=self._channel)

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        context: dict[str, Any] = super().get_context_data(**given)
        return context | {"channel": self._channel}


class Form(forms.SelfHandlingForm):
    """A form that stays open, with what was typed, when the API refuses."""

    #: The row to show afterwards, if :meth:`save` sets one.
    saved_id: str | None = None

    def save(self, client: Client, data: dict[str, Any]) -> str:
        """Make the change, and return the message that says so."""
        raise NotImplementedError

    def handle(self, request: HttpRequest, data: dict[str, Any]) -> bool:
        try:
            messages.success(request, self.save(api.client(request), data))
        except errors.ChannelError as error:
            form_errors.attach(error, [self])
            return False
        return True


class FormView(PolicyCheckedView, forms.ModalFormView):
    template_name = "channels/form.html"
    #: The text beside the fields.
    explanation = ""
    #: The name of what the dialog acts on, for its title.
    subject = ""

    def get_cancel_url(self) -> str:
        return self.get_success_url()

    def get_success_url_from_handled(self, handled: bool) -> str:
        return showing(self.get_success_url(), self._form.saved_id)

    def form_valid(self, form: Form) -> HttpResponse:
        self._form = form
        return super().form_valid(form)

    def form_invalid(self, form: Form) -> HttpResponse:
        # Horizon's own would build a second form, and repeat its reads.
        return self.render_to_response(self.get_context_data(form=form))

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        context: dict[str, Any] = super().get_context_data(**given)
        title = str(self.page_title)
        if self.subject:
            words = {"title": title, "subject": self.subject}
            title = _("%(title)s: %(subject)s") % words
        return context | {
            "submit_url": self.request.path,
            "modal_header": title,
            "page_title": title,
            "explanation": self.explanation,
        }
