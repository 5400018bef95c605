"""Form fields for the API's lists and mappings.

They take what the ``openstack channel`` commands take, an entry to a line.
"""

import argparse
from collections.abc import Iterable, Mapping
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from channelclient.osc.arguments import parsing


class Text(forms.CharField):
    """Several lines, without the carriage returns that browsers add."""

    def __init__(self, rows: int = 3, **options: Any) -> None:
        options.setdefault("required", False)
        widget = forms.Textarea({"rows": rows}) if rows > 1 else None
        super().__init__(widget=widget, **options)

    def to_python(self, value: Any) -> Any:
        return super().to_python(value).replace("\r\n", "\n")


class Lines(Text):
    """A list of strings."""

    separator = "\n"
    #: Returns the entries that one line holds.
    parse: Any = staticmethod(parsing.name)

    def show(self, entry: Any) -> str:
        return str(entry)

    def to_python(self, value: Any) -> Any:
        lines = map(str.strip, super().to_python(value).split("\n"))
        try:
            return [
                entry for line in lines if line for entry in self.parse(line)
            ]
        except argparse.ArgumentTypeError as error:
            raise forms.ValidationError(str(error)) from None

    def prepare_value(self, value: Any) -> Any:
        if value is None or isinstance(value, str):
            return value
        entries = value.items() if isinstance(value, Mapping) else value
        return self.separator.join(map(self.show, entries))


class Words(Lines):
    """A list of strings that hold no commas, on one line."""

    separator = ", "
    parse = staticmethod(parsing.words)

    def __init__(self, **options: Any) -> None:
        super().__init__(rows=1, **options)


class Ports(Words):
    parse = staticmethod(parsing.ports)


class Backends(Lines):
    def parse(self, line: str) -> Iterable[dict[str, Any]]:
        if "://" in line or "@" in line:
            raise forms.ValidationError(
                _("Give each backend as HOST or HOST:PORT, not as a URL.")
            )
        return map(dict, parsing.backends(line))

    @staticmethod
    def show(entry: Mapping[str, Any]) -> str:
        """Write a backend as it is typed."""
        text = f"[{entry['host']}]" if ":" in entry["host"] else entry["host"]
        if entry.get("port"):
            text += f":{entry['port']}"
        if entry.get("weight", 1) != 1:
            text += f", weight={entry['weight']}"
        return f"{text}, backup" if entry.get("backup") else str(text)


class Requests(Lines):
    parse = staticmethod(parsing.allowed_requests)

    def show(self, entry: Mapping[str, Any]) -> str:
        methods = ",".join(entry.get("methods") or ())
        exact = "=" if entry.get("exact") else ""
        return f"{methods} {exact}{entry.get('path_prefix', '/')}".lstrip()


class _Pairs(Lines):
    """A mapping."""

    def to_python(self, value: Any) -> Any:
        found = {}
        for name, entry in super().to_python(value):
            if name in found:
                raise forms.ValidationError(_("%s is given twice.") % name)
            found[name] = entry
        return found


class Headers(_Pairs):
    parse = staticmethod(parsing.header)

    def show(self, entry: tuple[str, str]) -> str:
        return ": ".join(entry)


class GuestCasts(_Pairs):
    parse = staticmethod(parsing.guest_cast)

    def show(self, entry: tuple[str, list[str]]) -> str:
        return f"{entry[0]}={','.join(entry[1])}"
