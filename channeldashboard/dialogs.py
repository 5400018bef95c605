"""Base classes of forms, and of the views that show them."""

import collections
from collections.abc import Iterable
from typing import Any

from django import shortcuts, urls
from django.http import HttpRequest, HttpResponse
from horizon import exceptions, forms, messages
from horizon.utils import http
from openstack_dashboard import policy

from channelclient import errors
from channelclient.client import Client
from channeldashboard import api, form_errors


def tab_url(dashboard: str, tab: str) -> str:
    index = urls.reverse(f"horizon:{dashboard}:channels:index")
    return f"{index}?tab=channels__{tab}"


def choices(named: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Label ids by name, adding the id where the name is not enough."""
    pairs = list(named)
    uses = collections.Counter(name for _, name in pairs)
    return [
        (id, name if name and uses[name] == 1 else f"{name} ({id})".lstrip())
        for id, name in pairs
    ]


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
            api.report(request, error)
            if not http.is_ajax(request):
                return shortcuts.redirect(self.get_success_url())
            # A dialog that is being opened ignores a redirect, and shows the
            # messages that come with an error.
            refused = isinstance(error, errors.ApiError)
            return HttpResponse(status=409 if refused else 503)


class Form(forms.SelfHandlingForm):
    """A form that stays open, with what was typed, when the API refuses."""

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

    def get_cancel_url(self) -> str:
        return self.get_success_url()

    def form_invalid(self, form: Form) -> HttpResponse:
        # Horizon's own would build a second form, and repeat its reads.
        return self.render_to_response(self.get_context_data(form=form))

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        context: dict[str, Any] = super().get_context_data(**given)
        return context | {
            "submit_url": self.request.path,
            "modal_header": self.page_title,
            "explanation": self.explanation,
        }
