"""Form fields for the API's lists and mappings.

They take what the ``openstack channel`` commands take, an entry to a line.
"""

import argparse
from collections.abc import Iterable, Mapping
import html
import re
from typing import Any

from django import forms
from django.utils import html as django_html
from django.utils.translation import gettext as _

from channelclient.osc.arguments import parsing


def _as_submitted(text: str) -> str:
    """Return what a browser sends back for a text that nobody touched."""
    # Horizon's escape() also rewrites Angular's "{$" and "$}".
    shown = html.unescape(django_html.escape(text))
    return re.sub(r"\r\n?", "\n", shown)


def keep_untouched(form: forms.Form) -> None:
    """Have a form give back its initial values where nobody changed them.

    Reading the text again would trim it, and lose what it cannot express.
    """
    for name, field in form.fields.items():
        stored = form.initial.get(name)
        if isinstance(field, Text):
            field.stored = stored
        elif isinstance(field, Choice) and stored:
            # A newer service may have a value that the panels do not know.
            known = dict(field.choices)
            known.setdefault(stored, stored)
            field.choices = list(known.items())


class Choice(forms.ChoiceField):
    """One of the API's keywords."""

    def __init__(self, labels: Mapping[str, str], **options: Any) -> None:
        choices = list(labels.items())
        super().__init__(choices=choices, required=False, **options)


class _Checkboxes(forms.SelectMultiple):
    template_name = "channels/admin/_checklist.html"
    label = ""

    def get_context(self, name: str, value: Any, attrs: Any) -> Any:
        return super().get_context(name, value, attrs) | {"label": self.label}


class Checklist(forms.MultipleChoiceField):
    """Any number of choices. A click on one leaves the others as they are."""

    widget = _Checkboxes

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)
        self.widget.label = self.label


class Number(forms.IntegerField):
    """A whole number.

    In a number input, a browser would hold the form back over a bad value
    on a tab that is out of sight, and say nothing.
    """

    widget = forms.TextInput

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)


class Text(forms.CharField):
    """Text of one or more lines, without the browser's carriage returns."""

    #: The value that the form showed; see :func:`keep_untouched`.
    stored: Any = None

    def __init__(self, rows: int = 3, **options: Any) -> None:
        options.setdefault("required", False)
        widget = forms.Textarea({"rows": rows}) if rows > 1 else None
        super().__init__(widget=widget, **options)

    def read(self, text: str) -> Any:
        """Return the value of a text that the user typed."""
        return text.strip()

    def to_python(self, value: Any) -> Any:
        text = (value or "").replace("\r\n", "\n")
        if self.stored and text == _as_submitted(
            self.prepare_value(self.stored)
        ):
            return self.stored
        return self.read(text)

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return bool((initial or None) != (self.to_python(data) or None))
        except forms.ValidationError:
            return True


class Lines(Text):
    """A list of strings."""

    separator = "\n"
    #: Returns the entries that one line holds.
    parse: Any = staticmethod(parsing.name)

    def show(self, entry: Any) -> str:
        return str(entry)

    def read(self, text: str) -> Any:
        kept = {
            _as_submitted(self.show(entry)): entry
            for entry in _entries(self.stored or ())
        }
        found = []
        for line in text.split("\n"):
            try:
                if line in kept:
                    found.append(kept[line])
                elif line.strip():
                    found += self.parse(line.strip())
            except argparse.ArgumentTypeError as error:
                raise forms.ValidationError(str(error)) from None
        return found

    def prepare_value(self, value: Any) -> Any:
        if value is None or isinstance(value, str):
            return value
        return self.separator.join(map(self.show, _entries(value)))


def _entries(value: Iterable[Any]) -> Iterable[Any]:
    return value.items() if isinstance(value, Mapping) else value


class Words(Lines):
    """A list of strings that hold no commas, on one line."""

    separator = ", "
    parse = staticmethod(parsing.words)

    def __init__(self, **options: Any) -> None:
        super().__init__(rows=1, **options)


class Ports(Words):
    parse = staticmethod(parsing.ports)

    def prepare_value(self, value: Any) -> Any:
        return port_ranges(value) if isinstance(value, list) else value


def port_ranges(ports: Iterable[int]) -> str:
    """Write ports as they are typed, as in "53, 27000-27009"."""
    runs: list[list[int]] = []
    for port in ports:
        if runs and runs[-1][-1] + 1 == port:
            runs[-1].append(port)
        else:
            runs.append([port])
    return ", ".join(
        f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run))
        for run in runs
    )


class Backends(Lines):
    def parse(self, line: str) -> Iterable[dict[str, Any]]:
        if named := re.fullmatch(r"(?i)(server|port)\s+([^\s,].*)", line):
            key = "server" if named[1].lower() == "server" else "port_id"
            return map(dict, parsing.named_backend(key, named[2]))
        if "://" in line or "@" in line:
            raise forms.ValidationError(
                _("Give each backend as HOST or HOST:PORT, not as a URL.")
            )
        return map(dict, parsing.backends(line))

    @staticmethod
    def show(entry: Mapping[str, Any]) -> str:
        """Write a backend as it is typed."""
        text = entry.get("host") or f"port {entry['port_id']}"
        if ":" in text:
            text = f"[{text}]"
        if entry.get("port"):
            text += f":{entry['port']}"
        if entry.get("weight", 1) != 1:
            text += f", weight={entry['weight']}"
        return ", ".join([text, *filter(entry.get, parsing.BACKEND_SWITCHES)])


class Requests(Lines):
    parse = staticmethod(parsing.allowed_requests)

    def show(self, entry: Mapping[str, Any]) -> str:
        methods = ",".join(entry.get("methods") or ())
        exact = "=" if entry.get("exact") else ""
        return f"{methods} {exact}{entry.get('path_prefix', '/')}".lstrip()


class _Pairs(Lines):
    """A mapping."""

    def read(self, text: str) -> Any:
        found = {}
        for name, entry in super().read(text):
            if name in found:
                raise forms.ValidationError(_("%s is given twice.") % name)
            found[name] = entry
        return found


class Headers(_Pairs):
    parse = staticmethod(parsing.header)

    def show(self, entry: tuple[str, str]) -> str:
        return ": ".join(entry)


class Pins(_Pairs):
    parse = staticmethod(parsing.pin)

    def show(self, entry: tuple[str, str]) -> str:
        return "=".join(entry)


class GuestCasts(_Pairs):
    parse = staticmethod(parsing.guest_cast)

    def show(self, entry: tuple[str, list[str]]) -> str:
        return f"{entry[0]}={','.join(entry[1])}"
