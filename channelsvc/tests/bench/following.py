"""A conductor with no agents, in each of the ways that it follows Neutron.

The cloud and the control plane are those of ``fleet`` at 1,000 hosts.
"""

from collections.abc import Iterator
import dataclasses

from channelsvc.tests.bench import fleet
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target

_TOPIC = "channelsvc_notifications"
_CONFIG = f"""\
[inventory]
notification_topic = {_TOPIC}
rely_on_notifications = true
"""
_TARGETS = {"1/s": Target(at_most=450), "% of a core": Target(at_most=4)}


def measure(effort: Effort) -> Iterator[Figure]:
    hosts = effort.size(fleet.TARGET_HOSTS, 20)
    trial = fleet.Trial(
        dataclasses.replace(effort, hosts=hosts),
        _CONFIG + effort.size("", "audit_rate = 20\n"),
    )
    polls = effort.size(3, 1)
    trial.await_full_poll()
    trial.watch_polls("changed_since", polls)
    trial.rest_without_changed_since()
    trial.start_notifications(_TOPIC)
    trial.watch_polls("notifications", polls)
    for (name, unit), samples in trial.samples.items():
        for way, values in samples.items():
            target = _TARGETS.get(unit)
            yield Figure(f"{way}. {name}", unit, {OURS: values}, target)
