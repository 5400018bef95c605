"""A channel's entry as the API takes it, with its secrets read in."""

from collections.abc import Mapping
import functools
from typing import Any

from channelclient import patches
from channelclient.manifest import entries, schema
from channelclient.manifest.schema import Document
from channelclient.manifest.source import Refusal, Source
from channelclient.yaml_text import Location

# Stands for a stored secret, which differs from any value.
_UNKNOWN = object()


class Settings:
    """Works out the fields that a channel is to have.

    :param shown: the channel as the API shows it; empty for a new one.
    """

    def __init__(
        self, source: Source, at: Location, shown: Mapping[str, Any]
    ) -> None:
        self._source, self._at, self._shown = source, at, shown
        self._stored = entries.secrets_of(shown)
        self._removed: list[Location] = []
        #: Some text has come from a file or a variable.
        self.reads_in = False
        #: A fault for each text that could not be had.
        self.refusals: list[Refusal] = []

    def wanted(self, entry: schema.Channel) -> Document:
        """Return the fields that are not at their defaults.

        A write-only secret that is kept as it is stored is left out.
        """
        fields = self._resolved(entry, ())
        if entry.shared_with and "visibility" not in entry.model_fields_set:
            fields["visibility"] = "shared"
        return schema.without_defaults(schema.ChannelFields, fields)

    def patch(self, wanted: Document) -> Document:
        """Return the merge patch that gives the channel those fields."""
        before = entries.of_channel(self._shown)
        # A key goes with its certificate.
        kept = entries.secrets_of(wanted | {"signed": True})
        for path in self._stored:
            if path in self._removed or path not in kept:
                _get(before, path[:-1])[path[-1]] = _UNKNOWN
        return patches.between(before, wanted)

    def _resolved(self, value: Any, path: Location) -> Any:
        if isinstance(value, schema.Text):
            return self._text(value, path)
        if isinstance(value, list):
            return [self._resolved(x, (*path, n)) for n, x in enumerate(value)]
        if isinstance(value, dict | schema.Part):
            pairs = dict(value).items()
            found = {n: self._resolved(x, (*path, n)) for n, x in pairs}
            return {n: x for n, x in found.items() if x is not None}
        return value

    def _text(self, value: schema.Text, path: Location) -> str | None:
        if value.remove:
            self._removed.append(path)
            return None
        try:
            text = self._source.text(value, self._at + path)
        except Refusal as refusal:
            self.refusals.append(refusal)
            return None
        self.reads_in |= text is not None and value.text is None
        if text is not None or path in self._stored:
            return text
        if (held := _get(self._shown, path)) is None:
            origin = (
                f"set {value.env}" if value.env else f"write {value.file!r}"
            )
            cause = f"the service has no value to keep, so {origin}"
            self.refusals.append(Refusal(self._at + path, cause))
            return None
        return str(held)


def _get(fields: Mapping[str, Any], path: Location) -> Any:
    start: Any = fields
    return functools.reduce(lambda x, name: (x or {}).get(name), path, start)
