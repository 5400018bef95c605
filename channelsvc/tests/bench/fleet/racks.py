"""All the simulated agents as one, and the check of what they hold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
import functools
import json
import pathlib
import time
from typing import Concatenate, ParamSpec, TypeVar

from channelsvc.tests.bench.fleet.agents import AppliedPlan, Rack, Tally
from channelsvc.tests.bench.fleet.layout import CIDR, Layout, Tenancy
from channelsvc.tests.bench.fleet.remote import Remote

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

#: Seconds that the agents may take over anything.
TIMEOUT = 400


class WrongPlan(Exception):
    """An agent does not hold what the cloud's layout says that it should."""


class Racks:
    def __init__(
        self,
        config: pathlib.Path,
        layout: Layout,
        hosts: Sequence[str],
        per_rack: int,
        niceness: int,
    ) -> None:
        self._layout = layout
        self._carried = layout.carried_by(hosts)
        self._racks = []
        for first in range(0, len(hosts), per_rack):
            some = {
                host: self._carried[host]
                for host in hosts[first : first + per_rack]
            }
            self._racks.append(
                Remote(functools.partial(Rack, config, some, niceness))
            )
        self.pids = [rack.pid for rack in self._racks]
        self.tallies()

    def close(self) -> None:
        for rack in self._racks:
            rack.close()

    def each(
        self,
        method: Callable[Concatenate[Rack, Arguments], Result],
        /,
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> list[Result]:
        calls = [
            rack.begin(method, *arguments, **options) for rack in self._racks
        ]
        return [result() for result in calls]

    def tallies(self) -> dict[str, Tally]:
        return _merged(self.each(Rack.tallies))

    def until_all(
        self, what: str, done: Callable[[Tally], object]
    ) -> list[Tally]:
        """Wait, looking seldom: agents note the times themselves."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            tallies = list(self.tallies().values())
            if not (left := sum(not done(each) for each in tallies)):
                return tallies
            if time.monotonic() > deadline:
                raise TimeoutError(f"{left} agents did not {what}")
            time.sleep(0.25)

    def settle(self) -> None:
        """Wait until no report is overdue. One that fails causes a resync."""
        self.until_all(
            "settle",
            lambda each: (
                not each.reporting_since
                or time.monotonic() - each.reporting_since < 1
            ),
        )

    def check(
        self, channels: Mapping[str, list[int]], only: str | None = None
    ) -> None:
        """Raise unless each host holds just its networks, and rightly.

        :param channels: the ports of each channel that should be bound.
        :param only: the one network to look at.
        """
        digests = _merged(self.each(Rack.digests, only))
        sampled_hosts = {}
        for host, carried in self._carried.items():
            wanted = carried & {only} if only else carried
            if odd := wanted ^ digests[host].keys():
                raise WrongPlan(f"{host} lacks, or should lack, {min(odd)}")
            sampled_hosts.update(dict.fromkeys(wanted, host))
        right = {}
        for key, held in _merged(
            self.each(Rack.applied_plans, sampled_hosts)
        ).items():
            if not _is_right(held, self._layout.networks[key], channels):
                raise WrongPlan(f"{sampled_hosts[key]} has, of {key}, {held}")
            right[key] = held.digest()
        for host, found in digests.items():
            for key, digest in found.items():
                if digest != right[key]:
                    raise WrongPlan(f"{host} has another plan of {key}")


def _is_right(
    held: AppliedPlan, network: Tenancy, channels: Mapping[str, list[int]]
) -> bool:
    callers = {each.pop("prefix"): each for each in json.loads(held.callers)}
    expected = {
        prefix: {
            "project_id": network.project_id,
            "port_id": guest.port_id,
            "instance_id": guest.server_id,
            "macs": [guest.mac],
        }
        for guest in network.guests
        for prefix in guest.prefixes()
    }
    return (callers, held.cidrs, held.channels) == (expected, [CIDR], channels)


def _merged(parts: Iterable[Mapping[str, Result]]) -> dict[str, Result]:
    return {key: value for part in parts for key, value in part.items()}
