"""Makes a service agree with a manifest."""

import collections
import dataclasses

from channelclient import errors
from channelclient.client import Client
from channelclient.manifest import batching
from channelclient.manifest.changes import Change, steps_of
from channelclient.manifest.deployment import Deployment, Projects
from channelclient.manifest.planner import Planner
from channelclient.manifest.pruning import Prune, Pruner
from channelclient.manifest.source import Refusal, Source

# Rules come last, or one would take a listed binding for its own.
_ORDER = "quota", "channel", "binding", "opt-out", "rule"


@dataclasses.dataclass(frozen=True)
class Plan:
    """Changes that the service has checked, and that are not yet made."""

    changes: list[Change]
    #: What else its reader should know, a line each.
    notes: list[str]
    _source: Source = dataclasses.field(repr=False)
    _sender: batching.Sender = dataclasses.field(repr=False)

    def summary(self) -> str:
        """Count the changes: ``2 to create, 1 to update, 0 to delete``."""
        counts = collections.Counter(each.action for each in self.changes)
        return "{} to create, {} to update, {} to delete".format(
            counts["create"], counts["update"], counts["delete"]
        )

    def apply(self) -> None:
        """Make the changes; in one transaction, if they fit in one batch.

        :raises errors.ApplyFailed: with the changes that were made by then.
        """
        steps = steps_of(self.changes)
        done = 0
        while done < len(steps):
            try:
                done += len(self._sender.make(steps[done:]))
            except (batching.Refused, errors.ChannelError) as error:
                finished = set(steps[:done])
                made = [x for x in self.changes if x.steps[0] in finished]
                raise self._failure(error, made) from error

    def _failure(
        self, error: Exception, made: list[Change]
    ) -> errors.ApplyFailed:
        outcome = f"{len(made)} of {len(self.changes)} changes were made"
        if isinstance(error, batching.Refused):
            error = self._source.error(*error.refusals)
        elif not isinstance(error, errors.ApiError) or error.status >= 500:
            outcome = f"At least {outcome}"  # Only the answer may be lost.
        return errors.ApplyFailed(
            f"{error}. {outcome}; apply the file again to make the rest",
            [change.lines()[0] for change in made],
        )


def plan(
    client: Client,
    source: Source,
    *,
    projects: Projects | None = None,
    prune: Prune | None = None,
) -> Plan:
    """Return the changes that a manifest asks for. Nothing is changed.

    :param projects: finds projects by name; without it they go by id.
    :raises errors.BadManifest: if the client or the service finds a fault.
    """
    try:
        live = Deployment(client, projects, source.manifest.project)
        planner = Planner(source, live, prune is not None)
        pruner = prune and Pruner(planner, prune)
    except Refusal as refusal:
        raise source.error(refusal) from None
    planner.plan_offers()
    # An entry that is refused matches nothing, and would look pruned.
    sound = pruner and not planner.refusals
    planner.plan_places(pruner.plan_rules() if pruner and sound else set())
    changes = sorted(planner.changes, key=lambda x: _ORDER.index(x.kind))
    if pruner and not planner.refusals:
        pruner.plan_rest()
        changes = pruner.first + changes + pruner.last
    changes += planner.plan_orphans(changes)
    sender = batching.Sender(client, live.caller.admin)
    steps = steps_of(changes)
    if refusals := (
        planner.refusals or sender.check(steps) or planner.contradictions()
    ):
        raise source.error(*refusals)
    # Only the service knows whether a secret differs, or is spelt otherwise.
    for change in changes:
        change.steps = [step for step in change.steps if step.changes]
        if change.steps:
            change.describe()
    if unsure := sum(step.result is None for step in steps):
        planner.notes.append(
            f"{unsure} change(s) depend on those of an earlier batch, so "
            "their conflicts show only as they are made"
        )
    return Plan([x for x in changes if x.steps], planner.notes, source, sender)
