"""Turns the API's objects into a manifest's fields, without the defaults."""

from collections.abc import Mapping
import re
from typing import Any

from channelclient.manifest import schema
from channelclient.manifest.deployment import Deployment
from channelclient.manifest.schema import Document

#: The link of a server's binding that names none.
DEFAULT_LINK = "virtio_serial"

# Fields and what separates them, with no room for a token.
_ONLY_FIELDS = re.compile(r"([ ,./:;@|_-]?\{[a-z_]+\})*")


def is_plain_header(value: str) -> bool:
    """Tell whether a header's value cannot be a secret."""
    return bool(_ONLY_FIELDS.fullmatch(value))


def of_channel(shown: Mapping[str, Any]) -> Document:
    """It has the headers' values, and none of the write-only secrets."""
    fields = schema.without_defaults(schema.ChannelFields, shown)
    if not fields.get("delegated"):
        fields.pop("delegated", None)
    return fields


def secrets_of(shown: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """Return the paths of the write-only secrets that a channel has."""
    http = shown.get("http") or {}
    signs = {
        ("signing_secret",): shown.get("signed"),
        ("http", "private_key"): http.get("certificate"),
        ("http", "tls", "client_key"): (http.get("tls") or {}).get(
            "client_certificate"
        ),
    }
    return [path for path, sign in signs.items() if sign]


def of_binding(shown: Mapping[str, Any]) -> Document:
    """Leave out what a rule or Neutron chose, too."""
    fields = schema.without_defaults(schema.BindingFields, shown)
    for name, chosen in (
        ("mode", shown.get("mode_by_rule")),
        ("ip_address", shown.get("ip_address_allocated")),
        ("link", fields.get("link") == DEFAULT_LINK),
    ):
        if chosen:
            fields.pop(name, None)
    return fields


def of_rule(shown: Mapping[str, Any], live: Deployment) -> Document:
    named = {
        "projects": [*map(live.project_name, shown["project_ids"])],
        "networks": [*map(live.network_reference, shown["network_ids"])],
    }
    fields = schema.without_defaults(schema.RuleFields, shown)
    return fields | {name: some for name, some in named.items() if some}


def of_quota(shown: Mapping[str, Any]) -> Document:
    own = {n: shown[n] for n in shown if n not in shown["defaulted"]}
    return schema.without_defaults(schema.QuotaFields, own)


def title(entry: Mapping[str, Any]) -> str:
    """Name an object that is on a channel: ``web on alice/blue``, say."""
    text = _spelled(entry["channel"])
    if "network" in entry:
        text += f" on {_spelled(entry['network'])}"
    if "server_id" in entry:
        text += f" to server {entry['server_id']}"
    return f"{entry['name']} of {text}" if entry.get("name") else text


def place_of(item: Any, live: Deployment) -> Document:
    """Return the fields that say which binding, opt-out or rule it is."""
    place = {"channel": live.channel_reference(item.channel_id)}
    if network_id := getattr(item, "network_id", None):
        place["network"] = live.network_reference(network_id)
    for name in "server_id", "name":
        if value := getattr(item, name, None):
            place[name] = value
    return place


def _spelled(reference: Any) -> str:
    if isinstance(reference, str):
        return reference
    return "/".join(
        filter(None, [reference.get("project"), reference["name"]])
    )
