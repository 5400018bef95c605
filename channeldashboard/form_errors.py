"""Shows the API's validation errors beside the form fields they concern."""

from collections.abc import Sequence
import re

from django import forms
from django.utils.translation import gettext as _

from channelclient import errors
from channeldashboard import api


def attach(error: errors.ChannelError, parts: Sequence[forms.Form]) -> None:
    """Add each fault to a field, or else to the top of the first form.

    A form's field for ``http.max_body`` is named ``http__max_body``.
    """
    summary = api.explain(error)
    if isinstance(error, errors.PreconditionFailed):
        summary = _(
            "Someone else changed this after the form was opened. Open it "
            "again to see their change."
        )
    faults = error.faults if isinstance(error, errors.ApiError) else []
    if not any(fault.field for fault in faults):
        faults = [errors.Fault(None, summary)]
    for path, detail in faults:
        form, name = _find(path or "", parts)
        if name and name.replace("__", ".") == path:
            detail = detail.removeprefix(f"{path}: ")
        form.add_error(name, detail)


def _find(
    path: str, parts: Sequence[forms.Form]
) -> tuple[forms.Form, str | None]:
    """Return the field that holds ``path``, or the first that it holds."""
    steps = re.split(r"[.\[]", path)
    visible = {
        field.name: form for form in parts for field in form.visible_fields()
    }
    for length in range(len(steps), 0, -1):
        if (name := "__".join(steps[:length])) in visible:
            return visible[name], name
    for name, form in visible.items():
        if name.startswith("__".join([*steps, ""])):
            return form, name
    return parts[0], None
