"""Shows the API's validation errors beside the form fields they concern."""

from collections.abc import Sequence
import re

from django import forms
from django.utils.translation import gettext as _

from channelclient import errors
from channeldashboard import api, wording


def attach(error: errors.ChannelError, parts: Sequence[forms.Form]) -> None:
    """Add each fault to a field, or else to the top of the first form.

    A form's field for ``http.max_body`` is named ``http__max_body``.
    """
    names = _names(parts)
    summary = api.explain(error, names)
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
        if path and name and path.startswith(name.replace("__", ".")):
            detail = detail.removeprefix(f"{path}: ")
            if entry := re.search(r"\[(\d+)\]", path):
                words = {"number": int(entry[1]) + 1, "fault": detail}
                detail = _("Entry %(number)d: %(fault)s") % words
        form.add_error(name, wording.on_screen(detail, names))


def _names(parts: Sequence[forms.Form]) -> dict[str, str]:
    """Return the labels of the forms' fields, and of the ids that they list.

    A plain word, such as ``name``, reads well as it is.
    """
    names = {}
    for field in (each for form in parts for each in form.visible_fields()):
        steps = field.name.split("__")
        for start in range(len(steps)):
            names[".".join(steps[start:])] = str(field.label)
        for value, label in getattr(field.field, "choices", ()):
            group = label if isinstance(label, list) else [(value, label)]
            names |= {str(id): str(name) for id, name in group}
    return {x: label for x, label in names.items() if not x.isalpha()}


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
