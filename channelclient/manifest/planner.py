"""Compares a manifest with a deployment, entry by entry."""

import collections
from collections.abc import Callable, Hashable, Mapping
import dataclasses
import math
from typing import Any

from channelclient import collection, patches
from channelclient.manifest import deployment, entries, schema
from channelclient.manifest.changes import Change, Step
from channelclient.manifest.deployment import Deployment, Key
from channelclient.manifest.schema import Document
from channelclient.manifest.settings import Settings
from channelclient.manifest.source import Refusal, Source
from channelclient.resources import Binding, Channel, Rule
from channelclient.yaml_text import Location

#: A channel's id, or the step that creates it.
ChannelHandle = str | Step


@dataclasses.dataclass(frozen=True)
class _WantedRule:
    at: Location
    entry: schema.Rule
    channel: ChannelHandle
    fields: Document


class _Follows(Exception):
    """An entry cannot be judged, since one that it refers to is refused."""


class Planner:
    """Finds the creations and updates. It reads the service, and no more.

    :param prunes: what the manifest does not match is going to be deleted.
    """

    def __init__(self, source: Source, live: Deployment, prunes: bool) -> None:
        self.source, self.live, self._prunes = source, live, prunes
        self.changes: list[Change] = []
        self.refusals: list[Refusal] = []
        self.notes: list[str] = []
        #: The ids of what the entries stand for. A quota has its project's.
        self.matched: set[str] = set()
        #: Where a rule, binding or opt-out refers to each channel, by id.
        self.referred: dict[str, Location] = {}
        #: The ids of the channels that the manifest has rules for.
        self.ruled: set[ChannelHandle] = set()
        self._declared: dict[Key, ChannelHandle | None] = {}
        #: The step that makes or changes each channel, or project's quota.
        self._steps: dict[ChannelHandle, Step] = {}
        self._seen: set[Hashable] = set()
        self._rules: list[_WantedRule] = []
        self._bound: dict[Hashable, Binding] = {}
        #: The step that would make each listed binding, and its name.
        self._binds: dict[Hashable, tuple[Step, str]] = {}
        self._opt_outs: dict[Hashable, Location] = {}

    def plan_offers(self) -> None:
        """Plan quotas, channels and rules."""
        self._each("quotas", self._quota)
        self._each("channels", self._channel)
        self._each("rules", self._read_rule)
        groups = collections.defaultdict(list)
        for rule in self._rules:
            groups[rule.channel, rule.entry.name].append(rule)
        for group in groups.values():
            self._namesakes(group)

    def plan_places(self, doomed_rules: set[str]) -> None:
        """Plan bindings and opt-outs.

        :param doomed_rules: the ids of the rules whose bindings will be gone.
        """
        if self.source.manifest.bindings:
            self._bound = {
                (each.channel_id, each.network_id, each.server_id): each
                for each in self.live.bindings
                if each.rule_id not in doomed_rules
            }
        self._each("bindings", self._binding)
        self._each("opt_outs", self._opt_out)

    def plan_orphans(self, changes: list[Change]) -> list[Change]:
        """Make anew the listed bindings that go with a change to their rule.

        Only the service knows whether some rule still wants them.
        """
        by_path = {x.steps[0].path: x.steps[0] for x in changes if x.steps}
        found = []
        for key, (step, name) in self._binds.items():
            held = self._bound.get(key)
            if cause := held and by_path.get(f"rules/{held.rule_id}"):
                step.needs = [
                    *dict.fromkeys([*step.needs, *cause.needs, cause])
                ]
                step.late = step.unless_bound = True
                change = self._add(
                    "binding", name, step, None, entries.of_binding
                )
                change.details.append("in place of the one that a rule made")
                found.append(change)
        return found

    def contradictions(self) -> list[Refusal]:
        """Find opt-outs that undo listed bindings, once steps are tried."""
        found = []
        for key, at in self._opt_outs.items():
            if key not in self._binds:
                continue
            held, result = self._bound.get(key), self._binds[key][0].result
            if result and result.body:
                ruled = result.body["rule_id"] and not result.body["mandatory"]
            else:
                ruled = held and held.rule_id and not held.mandatory
            if ruled:
                cause = (
                    "would delete a binding that the file lists, since a rule "
                    "makes that; list only one of the two"
                )
                found.append(Refusal(at, cause))
        return found

    def _each(
        self, section: str, plan: Callable[[Any, Location], None]
    ) -> None:
        listed = getattr(self.source.manifest, section) or ()
        for index, entry in enumerate(listed):
            try:
                plan(entry, (section, index))
            except Refusal as refusal:
                self.refusals.append(refusal)
            except _Follows:
                continue

    def _once(self, kind: str, key: Hashable, at: Location) -> None:
        if (kind, key) in self._seen:
            raise Refusal(at, f"an earlier entry is for the same {kind}")
        self._seen.add((kind, key))

    def _needs(self, *handles: ChannelHandle | None) -> list[Step]:
        steps = [self._steps[x] for x in handles if x and x in self._steps]
        return [each for step in steps for each in (*step.needs, step)]

    def _quota(self, entry: schema.Quota, at: Location) -> None:
        live = self.live
        if live.quotas is None:
            raise Refusal(at, "your roles do not allow setting quotas")
        project_id = live.project_id(entry.project, (*at, "project"))
        self._once("quota", project_id, at)
        self.matched.add(project_id)
        held = [x for x in live.quotas if x.project_id == project_id]
        before = entries.of_quota(held[0].to_dict()) if held else {}
        wanted = schema.without_defaults(schema.QuotaFields, dict(entry))
        if not (patch := patches.between(before, wanted)):
            return
        # A project may have more than its quota, once that has been lowered.
        now = (held[0] if held else live.default_quota).to_dict()
        lowered = {
            name: patch.pop(name)
            for name in ("channels", "bindings")
            if _as_limit(patch.get(name)) < _as_limit(now[name])
        }
        path = _path(at, "quotas", project_id)
        step = self._steps[project_id] = Step("PATCH", path, patch, at=at)
        change = self._add(
            "quota",
            entry.project,
            step,
            before if held else None,
            entries.of_quota,
        )
        if lowered:
            change.steps.append(
                Step("PATCH", path, lowered, at=at, needs=[step], late=True)
            )

    def _add(
        self,
        kind: str,
        name: str,
        step: Step,
        before: Document | None,
        fields_of: Callable[[Mapping[str, Any]], Document] | None,
    ) -> Change:
        """:param before: None for a new object."""
        change = Change(
            "create" if before is None else "update",
            kind,
            name,
            steps=[step],
            before=before or {},
            fields_of=fields_of,
        )
        self.changes.append(change)
        return change

    def _channel(self, entry: schema.Channel, at: Location) -> None:
        live = self.live
        project_id = live.project_id(entry.project, (*at, "project"))
        key = project_id, entry.name
        self._once("channel", key, at)
        self._declared[key] = None
        held = self._held(entry, project_id, at)
        shown = held.to_dict() if held else {}
        settings = Settings(self.source, at, shown)
        wanted = settings.wanted(entry)
        self.refusals += settings.refusals
        # A tenant could have taken the name in order to be given the secrets.
        theirs = (
            held and held.delegated and project_id != live.caller.project_id
        )
        if theirs and settings.reads_in and entry.delegated is None:
            raise Refusal(
                at,
                "its project manages this channel, and would get its secrets; "
                "write delegated: true to allow that, or delegated: false to "
                "take it over",
            )
        if entry.shared_with and "visibility" not in wanted:
            raise Refusal(
                (*at, "shared_with"), "does not go with visibility: private"
            )
        name = "/".join(filter(None, [entry.project, entry.name]))
        needs, before = self._needs(project_id), None
        if held is None:
            body = wanted | {"project_id": project_id}
            query = {"unique_name": True}
            step = Step("POST", "channels", body, query, at, needs=needs)
        else:
            before = entries.of_channel(shown)
            patch = settings.patch(wanted)
            if entry.delegated in (None, held.delegated):
                patch.pop("delegated", None)
            step = Step(
                "PATCH", f"channels/{held.id}", patch, {}, at, needs=needs
            )
            if not needs:  # A new quota may give it a new revision.
                step.conditions = {"revision": held.revision}
            if held.signed and entry.signing_secret is None:
                self.notes.append(
                    f"Channel {name} keeps its signing secret; to drop that, "
                    "write signing_secret: {remove: true}"
                )
        self._declared[key] = handle = held.id if held else step
        change = self._add("channel", name, step, before, entries.of_channel)
        if step.body:
            self._steps[handle] = step
        else:
            change.steps.clear()
        if "visibility" in wanted:
            self._shares(change, entry, handle, held, at)

    def _held(
        self, entry: schema.Channel, project_id: str, at: Location
    ) -> Channel | None:
        """Return the channel that an entry stands for, if it exists."""
        named = self.live.channels_named
        held = deployment.only("channel", named, (project_id, entry.name), at)
        if entry.renamed_from not in (None, entry.name):
            old = project_id, entry.renamed_from or ""
            self._once("channel", old, (*at, "renamed_from"))
            held = held or deployment.only("channel", named, old, at)
        if held is None:
            return None
        self.matched.add(held.id)
        if held.unreadable:
            raise Refusal(at, held.unreadable)
        if held.backends is None:
            raise Refusal(at, "is yours to use, but only its owner may set it")
        return held

    def _shares(
        self,
        change: Change,
        entry: schema.Channel,
        channel: ChannelHandle,
        held: Channel | None,
        at: Location,
    ) -> None:
        at = (*at, "shared_with")
        wanted = {
            self.live.project_id(name, (*at, index)): (*at, index)
            for index, name in enumerate(entry.shared_with)
        }
        had = dict.fromkeys((held and held.shared_with) or (), at)
        for method, sign, these, those in (
            ("PUT", "+", wanted, had),
            ("DELETE", "-", had, wanted),
        ):
            for project_id in sorted(these.keys() - those.keys()):
                where = these[project_id]
                path = "channels/{channel}/" + _path(
                    where, "projects", project_id
                )
                change.steps.append(self._on(channel, method, path, {}, where))
                name = self.live.project_name(project_id)
                change.details.append(f"shared_with: {sign} {name}")

    def _on(
        self,
        channel: ChannelHandle,
        method: str,
        path: str,
        body: Document,
        at: Location,
    ) -> Step:
        """Return a step that is about a channel."""
        needs = self._needs(channel)
        return Step(method, path, body, {}, at, channel, needs)

    def _find_channel(self, entry: Any, at: Location) -> ChannelHandle:
        """Return the channel that a rule, binding or opt-out refers to."""
        live, name, at = self.live, entry.channel.name, (*at, "channel")
        project = entry.channel.project
        by_id = (
            live.channels.get(name.lower()) if collection.is_id(name) else None
        )
        if (
            by_id
            and project is None
            and (live.home, name) not in self._declared
        ):
            self.referred.setdefault(by_id.id, at)
            return by_id.id
        key = live.project_id(project, at), name
        if key in self._declared:
            if (declared := self._declared[key]) is None:
                raise _Follows
            return declared
        found = deployment.only("channel", live.channels_named, key, at)
        if found is None and project is None:
            # Only admins publish, so no tenant can slip its own in this way.
            public = [
                each
                for each in live.channels.values()
                if each.name == name and each.visibility == "public"
            ]
            found = public[0] if len(public) == 1 else None
        if found is None:
            known = [*live.channels_named, *self._declared]
            raise live.missing("channel", known, key, at)
        self.referred.setdefault(found.id, at)
        return found.id

    def _read_rule(self, entry: schema.Rule, at: Location) -> None:
        live = self.live
        if live.rules is None:
            raise Refusal(at, "your roles do not allow setting rules")
        channel = self._find_channel(entry, at)
        self.ruled.add(channel)
        fields = dict(entry) | {
            "project_ids": [
                live.project_id(name, (*at, "projects", index))
                for index, name in enumerate(entry.projects)
            ],
            "network_ids": [
                live.network_id(reference, (*at, "networks", index))
                for index, reference in enumerate(entry.networks)
            ],
        }
        self._rules.append(
            _WantedRule(at, entry, channel, _rule_fields(fields))
        )

    def _namesakes(self, group: list[_WantedRule]) -> None:
        """Plan the rules that have one channel and one name, or none."""
        first = group[0]
        spare = [
            each
            for each in self.live.rules or ()
            if (each.channel_id, each.name)
            == (first.channel, first.entry.name)
        ]
        unmatched = []
        for wanted in group:
            same = (
                x for x in spare if _rule_fields(x.to_dict()) == wanted.fields
            )
            if held := next(same, None):
                spare.remove(held)
                self.matched.add(held.id)
            else:
                unmatched.append(wanted)
        if len(unmatched) == len(spare) == 1:
            self._rule(unmatched[0], spare[0])
        elif unmatched and spare and not self._prunes:
            cause = (
                "its channel has several rules that the name does not tell "
                "apart; give each its own with 'channel rule set ID --name', "
                "or prune the old ones: " + ", ".join(x.id for x in spare[:5])
            )
            self.refusals.append(Refusal(unmatched[0].at, cause))
        else:
            for wanted in unmatched:
                self._rule(wanted, None)

    def _rule(self, wanted: _WantedRule, held: Rule | None) -> None:
        def fields_of(shown: Mapping[str, Any]) -> Document:
            return entries.of_rule(shown, self.live)

        request, before = ("POST", "rules", wanted.fields), None
        if held:
            self.matched.add(held.id)
            before = fields_of(held.to_dict())
            patch = patches.between(
                _rule_fields(held.to_dict()), wanted.fields
            )
            request = "PATCH", f"rules/{held.id}", patch
        step = self._on(wanted.channel, *request, wanted.at)
        if held:
            step.conditions = {"revision": held.revision}
        self._add("rule", _title(wanted.entry), step, before, fields_of)

    def _binding(self, entry: schema.Binding, at: Location) -> None:
        channel = self._find_channel(entry, at)
        if not (entry.network or entry.server_id):
            raise Refusal(
                at, "needs a network or, for an rpc channel, a server_id"
            )
        network_id = entry.network and self.live.network_id(
            entry.network, (*at, "network")
        )
        server_id = entry.server_id and entry.server_id.lower()
        key = channel, network_id, server_id
        self._once("binding", key, at)
        wanted = entries.of_binding(dict(entry))
        # As on the command line, either of these implies port mode.
        if wanted.keys() & {"subnet_id", "ip_address"}:
            wanted["mode"] = (
                entry.mode if "mode" in entry.model_fields_set else "port"
            )
        name = _title(entry)
        place = {"network_id": network_id, "server_id": server_id}
        step = self._on(channel, "POST", "bindings", wanted | place, at)
        self._binds[key] = step, name
        if (held := self._bound.get(key)) is None:
            self._add("binding", name, step, None, entries.of_binding)
            return
        self.matched.add(held.id)
        if held.decision != "approved":
            self.notes.append(f"Binding {name} is {held.decision}")
        before = entries.of_binding(held.to_dict())
        patch = patches.between(before, wanted)
        for field in sorted(patch.keys() & {"alias", "link"}):
            raise Refusal(
                (*at, field),
                f"cannot be changed from {getattr(held, field)}; unbind the "
                "channel first, which ends its connections",
            )
        # Left out, they are any that the port has.
        for field in "subnet_id", "ip_address":
            if patch.get(field, "") is None:
                del patch[field]
        if patch.get("mode", "") is None:
            patch["mode"] = "link_local"
        if patch:
            step = self._on(channel, "PATCH", f"bindings/{held.id}", patch, at)
            self._add("binding", name, step, before, entries.of_binding)

    def _opt_out(self, entry: schema.OptOut, at: Location) -> None:
        channel = self._find_channel(entry, at)
        network_id = self.live.network_id(entry.network, (*at, "network"))
        self._once("opt-out", (channel, network_id), at)
        self._opt_outs[channel, network_id, None] = at
        opt_out_id = (
            f"{network_id}_{channel}" if isinstance(channel, str) else ""
        )
        self.matched.add(opt_out_id)
        # Binding a channel ends an opt-out of it, so that is made anew.
        rebound = ("binding", (channel, network_id, None)) in self._seen and (
            (channel, network_id, None) not in self._bound
        )
        if rebound or opt_out_id not in self.live.opt_outs:
            step = self._on(
                channel, "POST", "opt_outs", {"network_id": network_id}, at
            )
            self._add("opt-out", _title(entry), step, None, None)


def _as_limit(count: int | None) -> float:
    return math.inf if count is None or count < 0 else count


def _rule_fields(fields: Mapping[str, Any]) -> Document:
    ids = {n: fields[n] for n in ("project_ids", "network_ids") if fields[n]}
    return schema.without_defaults(schema.RuleFields, fields) | ids


def _title(entry: schema.Part) -> str:
    return entries.title(entry.model_dump(exclude_none=True))


def _path(at: Location, kind: str, project_id: str) -> str:
    # A batch's paths are not percent-decoded, so nothing is escaped.
    if "/" in project_id or "{channel}" in project_id:
        raise Refusal(at, f"{project_id!r} is not a project id")
    return f"{kind}/{project_id}"
