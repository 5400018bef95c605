"""Finds what a manifest no longer lists, and keeps that from going too far."""

import collections
from collections.abc import Callable, Collection, Iterable
import dataclasses
from typing import Any

from channelclient.manifest import entries, scope
from channelclient.manifest.changes import Change, Step
from channelclient.manifest.planner import Planner
from channelclient.manifest.source import Refusal
from channelclient.resources import Binding, Channel, Rule

#: So many of a kind may always be pruned; beyond it, only up to half.
FEW = 3


@dataclasses.dataclass(frozen=True)
class Prune:
    """Asks for the deletion of what the manifest's own project has extra."""

    #: The names or ids of more projects to prune in; None means all.
    projects: Collection[str] | None = ()
    #: Go ahead even if that deletes most of a kind.
    force: bool = False


class Pruner:
    """Plans deletions. Only a section that the manifest has is pruned."""

    def __init__(self, planner: Planner, prune: Prune) -> None:
        self._planner, self._force = planner, prune.force
        self._live = live = planner.live
        self._manifest = planner.source.manifest
        project_ids: set[str] | None = None
        if prune.projects is not None:
            project_ids = {live.project_id(x, ()) for x in prune.projects}
            project_ids.add(live.home or "")
        if not live.caller.admin:
            own = {live.caller.project_id, live.home or ""}
            if project_ids is None or project_ids - own:
                raise Refusal((), "only an admin may prune in other projects")
            project_ids = {live.caller.project_id or ""} & {live.home or ""}
        self._scope = scope.Scope(live, project_ids)
        #: Deletions that make room, and those that wait for a replacement.
        self.first: list[Change] = []
        self.last: list[Change] = []
        self._spared: collections.Counter[str] = collections.Counter()
        self._rules: list[Rule] = []
        self._gone: set[str] = set()

    def plan_rules(self) -> set[str]:
        """Return the ids of the rules whose bindings will be gone."""
        planner = self._planner
        self._rules = self._extra(
            "rules",
            lambda: self._live.rules or (),
            lambda x: (
                self._scope.has_rule(x) or x.channel_id in planner.matched
            ),
        )
        for rule in self._rules:
            change = self._delete("rule", rule, "rules")
            change.steps[0].conditions = {"revision": rule.revision}
            change.details.append(
                f"it has made {rule.binding_count} binding(s)"
            )
            # A rule that takes over its bindings keeps their connections.
            if rule.channel_id in planner.ruled:
                self.last.append(change)
            else:
                self.first.append(change)
                self._gone.add(rule.id)
        return self._gone

    def plan_rest(self) -> None:
        live, within = self._live, self._scope
        bindings = self._extra(
            "bindings",
            lambda: (x for x in live.bindings if x.rule_id is None),
            within.has_binding,
        )
        channels = self._extra(
            "channels", live.channels.values, within.has_channel
        )
        going = {each.id for each in channels}
        ruled = {
            x.channel_id for x in live.rules or () if x.id not in self._gone
        }
        for binding in bindings:
            if binding.channel_id in going:
                continue
            if live.rules is not None and binding.channel_id not in ruled:
                self.first.append(self._delete("binding", binding, "bindings"))
            elif change := self._unbind(binding):
                # While the rules are as they were when it was read.
                self.first.insert(0, change)
        self.first += [self._channel(each, bindings) for each in channels]
        opt_outs = self._extra(
            "opt_outs", lambda: live.opt_outs.values(), within.has_opt_out
        )
        rebound = {
            (step.channel, step.body.get("network_id"))
            for change in self._planner.changes
            for step in change.steps
            if change.kind == "binding"
        }
        for each in opt_outs:
            if (each.channel_id, each.network_id) in rebound:
                continue  # Binding it ends the opt-out.
            if each.channel_id not in going:
                self.last.append(self._delete("opt-out", each, "opt_outs"))
        self._quotas()
        if self._spared:
            counts = ", ".join(f"{n} in {x}" for x, n in self._spared.items())
            self._planner.notes.append(
                f"Not pruned, since they are other projects': {counts}"
            )

    def _extra(
        self,
        section: str,
        read: Callable[[], Iterable[Any]],
        in_scope: Callable[[Any], bool],
    ) -> list[Any]:
        """Return the objects of a section that are to be deleted."""
        if getattr(self._manifest, section) is None:
            return []
        live, extra, total = self._live, [], 0
        for item in read():
            listed = item.id in self._planner.matched
            if not in_scope(item):
                self._spared[section] += live.caller.admin and not listed
            elif listed or not scope.obstacle(live, item):
                total += 1
                extra += [] if listed else [item]
        self._spared = +self._spared
        self._check_share(section, len(extra), total)
        return extra

    def _check_share(self, section: str, count: int, total: int) -> None:
        """Refuse what looks like the wrong file, or part of one."""
        sections = dict(self._manifest) | {"project": None}
        most = count > FEW and count * 2 > total
        if not self._force and (
            most or (count and not any(sections.values()))
        ):
            cause = (
                f"pruning would delete {count} of {total}; if the file is "
                "whole and that is meant, force it"
            )
            self._planner.refusals.append(Refusal((section,), cause))

    def _delete(self, kind: str, item: Any, section: str) -> Change:
        name = entries.title(entries.place_of(item, self._live))
        step = Step("DELETE", f"{section}/{item.id}", at=(section,))
        return Change("delete", kind, name, steps=[step])

    def _unbind(self, binding: Binding) -> Change | None:
        """Delete a binding that a rule may want, and leave no opt-out."""
        change = self._delete("binding", binding, "bindings")
        if not binding.removable:
            self._planner.notes.append(
                f"Binding {change.name} stays: a mandatory rule wants it"
            )
            return None
        opt_out_id = f"{binding.network_id}_{binding.channel_id}"
        if binding.wanted_by_rule and opt_out_id not in self._live.opt_outs:
            path = f"opt_outs/{opt_out_id}"
            undo = Step(
                "DELETE", path, at=("bindings",), needs=[*change.steps]
            )
            change.steps.append(undo)
            change.details.append("a rule that wants it there binds it anew")
        return change

    def _channel(self, channel: Channel, pruned: list[Binding]) -> Change:
        """Delete a channel, if all that depends on it is pruned as well."""
        planner, live = self._planner, self._live
        name = entries.title({"channel": live.channel_reference(channel.id)})
        going = {x.id for x in pruned} | {x.id for x in self._rules}
        bound = [x for x in live.bindings if x.channel_id == channel.id]
        staying = [
            f"rule {each.id}"
            for each in live.rules or ()
            if each.channel_id == channel.id and each.id not in going
        ] + [
            f"binding {each.id}"
            for each in bound
            if going.isdisjoint([each.id, each.rule_id])
        ]
        if at := planner.referred.get(channel.id):
            cause = f"channel {name} is not in the file, so it would be pruned"
            planner.refusals.append(Refusal(at, cause))
        elif staying:
            cause = (
                f"channel {name} is not in the file, but {len(staying)} "
                "binding(s) or rule(s) that may not be pruned depend on it, "
                f"such as {staying[0]}; put it back, or delete it with "
                "'channel delete --cascade'"
            )
            planner.refusals.append(Refusal(("channels",), cause))
        own = [each for each in bound if each.rule_id is None]
        query = {"cascade": bool(own)}
        needs = [
            change.steps[0]
            for rule in self._rules
            for change in self.first
            if rule.channel_id == channel.id
            and change.steps[0].path == f"rules/{rule.id}"
        ]
        step = Step(
            "DELETE",
            f"channels/{channel.id}",
            {},
            query,
            ("channels",),
            needs=needs,
            conditions={"revision": channel.revision},
        )
        if own:
            step.conditions["only_bindings"] = [each.id for each in own]
        details = [
            f"with binding {entries.title(entries.place_of(each, live))}"
            for each in own
        ]
        return Change("delete", "channel", name, details, [step])

    def _quotas(self) -> None:
        live = self._live
        if self._manifest.quotas is None or not self._scope.has_quotas:
            return
        every = [each.project_id or "" for each in live.quotas or ()]
        extra = [x for x in every if x not in self._planner.matched]
        self._check_share("quotas", len(extra), len(every))
        for project_id in extra:
            step = Step("DELETE", f"quotas/{project_id}", at=("quotas",))
            name = live.project_name(project_id)
            self.last.append(Change("delete", "quota", name, steps=[step]))
