"""Writes a deployment as a manifest: the same state gives the same text."""

from collections.abc import Collection, Iterable
import dataclasses
import functools
import hashlib
import json
import operator
import re
from typing import Any

import yaml

from channelclient import errors
from channelclient.client import Client
from channelclient.manifest import entries, schema, scope, source
from channelclient.manifest.deployment import Deployment, Projects
from channelclient.manifest.schema import Document
from channelclient.resources import Channel

_SIMPLE_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_HIDDEN = "***"
_WIDTH = 60


@dataclasses.dataclass(frozen=True)
class Export:
    """A manifest's text, and a line for each object that it leaves out."""

    text: str
    warnings: list[str]


def export(
    client: Client,
    *,
    projects: Projects | None = None,
    project_id: str | None = None,
    plain_headers: Collection[str] = (),
) -> Export:
    """Return the manifest of all that the caller manages.

    :param projects: gives projects' names; without it they go by id.
    :param project_id: export only what is this project's.
    :param plain_headers: names of headers whose values are no secrets.
    """
    live = Deployment(client, projects, project_id)
    everything = live.caller.admin and project_id is None
    within = scope.Scope(live, None if everything else [live.home or ""])
    writer = _Writer(live, {name.lower() for name in plain_headers})
    sections = writer.sections(within)
    head = {"project": live.project_name(live.home)} if live.home else {}
    parts = [_dump({name: value}) for name, value in (head | sections).items()]
    text = "\n".join([source.FIRST_LINE, *parts, source.LAST_LINE, ""])
    return Export(text, sorted(writer.warnings))


class _Writer:
    def __init__(self, live: Deployment, plain_headers: set[str]) -> None:
        self._live, self._plain_headers = live, plain_headers
        self.warnings: list[str] = []

    def sections(self, within: scope.Scope) -> Document:
        live, found = self._live, {}
        if within.has_quotas and live.quotas is not None:
            found["quotas"] = [
                {"project": live.project_name(each.project_id or "")}
                | entries.of_quota(each.to_dict())
                for each in live.quotas
            ]
        channels = filter(within.has_channel, live.channels.values())
        found["channels"] = [
            *map(self._channel, self._fit("channel", channels))
        ]
        if live.rules is not None:
            found["rules"] = [
                entries.place_of(each, live)
                | entries.of_rule(each.to_dict(), live)
                for each in self._fit(
                    "rule", filter(within.has_rule, live.rules)
                )
            ]
        # What a network's owner changed in a rule's binding is its own.
        bindings = (
            each
            for each in filter(within.has_binding, live.bindings)
            if each.rule_id is None
            or each.decision != "approved"
            or (not each.server_id and entries.of_binding(each.to_dict()))
        )
        found["bindings"] = [
            entries.place_of(each, live) | entries.of_binding(each.to_dict())
            for each in self._fit("binding", bindings)
        ]
        opt_outs = filter(within.has_opt_out, live.opt_outs.values())
        found["opt_outs"] = [
            entries.place_of(each, live)
            for each in self._fit("opt-out", opt_outs)
        ]
        return {name: sorted(found[name], key=_order) for name in found}

    def _fit(self, kind: str, items: Iterable[Any]) -> Iterable[Any]:
        """Yield those that a manifest can hold, and warn of the others."""
        live = self._live
        for item in items:
            if not (obstacle := scope.obstacle(live, item)):
                yield item
                continue
            # A tenant's twins must not be able to stop an operator's export.
            if kind == "channel" and item.project_id == live.home:
                twins = live.channels_named[item.project_id, item.name]
                if len(twins) > 1:
                    raise errors.ChannelError(
                        f"More than one channel is named {item.name!r}, and a "
                        "manifest goes by names; rename all but one with "
                        "'channel set ID --name': "
                        + ", ".join(each.id for each in twins)
                    )
            self.warnings.append(f"Leaving out {kind} {item.id}: {obstacle}")

    def _channel(self, channel: Channel) -> Document:
        live, shown = self._live, channel.to_dict()
        fields = entries.of_channel(shown)
        headers = fields.get("http", {}).get("headers", {})
        for name, value in headers.items():
            stated = name.lower() in self._plain_headers and value != _HIDDEN
            if not (stated or entries.is_plain_header(value)):
                headers[name] = self._secret(channel, f"header-{name.lower()}")
        for *parents, name in entries.secrets_of(shown):
            owner = functools.reduce(operator.getitem, parents, fields)
            owner[name] = self._secret(channel, name.replace("_", "-"))
        entry = {"name": channel.name}
        if channel.project_id != live.home:
            entry["project"] = live.project_name(channel.project_id)
        shares = sorted(map(live.project_name, channel.shared_with or ()))
        return (
            entry
            | schema.without_defaults(schema.ChannelFields, fields)
            | ({"shared_with": shares} if shares else {})
        )

    def _secret(self, channel: Channel, field: str) -> Document:
        """Name a variable for a secret.

        No two secrets may get the same one, or a tenant could name a channel
        so as to be given the operator's. That holds across files too, so only
        the caller's own channels get the short names.
        """
        words = [channel.name, field]
        simple = all(map(_SIMPLE_NAME.fullmatch, words))
        if not simple or channel.project_id != self._live.caller.project_id:
            whole = json.dumps([channel.project_id, *words]).encode()
            words.append(hashlib.sha256(whole).hexdigest()[:16])
        folded = ("_".join(re.findall("[A-Z0-9]+", x.upper())) for x in words)
        return {"env": "CHANNEL_" + "__".join(folded), "or_keep": True}


def _order(entry: Document) -> tuple[str, str, str]:
    name = entries.title(entry | {"name": ""}) if "channel" in entry else ""
    return (
        entry.get("project", name),
        entry.get("name", ""),
        json.dumps(entry),
    )


class _Dumper(yaml.SafeDumper):
    """Writes as people do, and so that git's differences are small."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(
        self, flow: bool = False, indentless: bool = False
    ) -> None:
        super().increase_indent(flow, False)

    def represent_scalar(
        self, tag: str, value: Any, style: str | None = None
    ) -> yaml.ScalarNode:
        if re.search("[\x85\u2028\u2029]", value):
            style = '"'  # Readers differ on whether these end a line.
        elif "\n" in value:
            style = "|"
        return super().represent_scalar(tag, value, style)

    def represent_sequence(
        self, tag: str, sequence: Any, flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        plain = not any(isinstance(each, dict) for each in sequence)
        short = plain and len(str(sequence)) <= _WIDTH
        return super().represent_sequence(tag, sequence, short)

    def represent_mapping(
        self, tag: str, mapping: Any, flow_style: bool | None = None
    ) -> yaml.MappingNode:
        short = [*mapping] in (["name", "project"], ["env", "or_keep"])
        return super().represent_mapping(tag, mapping, short)


def _dump(section: Document) -> str:
    return yaml.dump(
        section,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        width=2**31,
    )
