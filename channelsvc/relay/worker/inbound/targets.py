"""An inbound binding's targets, its sites, and how dialling has fared."""

from typing import NamedTuple

from channelsvc.relay.api import messages, snapshot
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.inbound.dialer import Dialer
from channelsvc.relay.worker.runtime import ActiveBinding


class _Outcome(NamedTuple):
    at: float
    failure: Reason | None


class Targets:
    """What tunnels may reach through one binding on this host."""

    def __init__(
        self, active: ActiveBinding, binding: messages.Binding
    ) -> None:
        self.binding = active
        self.dialers: list[Dialer] = []
        #: What the previous relay had seen, which stands until a first dial.
        self.inherited: messages.Dialled | None = None
        self._by_key: dict[tuple[str, str], messages.Target] = {}
        #: The tag of the dialer through which each target last answered.
        self._sites: dict[tuple[str, str], str] = {}
        self._outcomes: dict[tuple[str, str], _Outcome] = {}
        self.configure(binding)

    def configure(self, binding: messages.Binding) -> None:
        self._by_key = known = {_key(x): x for x in binding.targets or ()}
        if self.binding.channel.settings.backend_of and binding.targets:
            self.binding.publisher = binding.targets[0].project_id
        self._sites = {k: v for k, v in self._sites.items() if k in known}
        self._outcomes = {
            key: each for key, each in self._outcomes.items() if key in known
        }

    def find(self, tunnel: snapshot.Tunnel) -> messages.Target | Reason:
        """Return the target that a ticket names, or why it may not be had."""
        target = self._by_key.get((tunnel.port_id, tunnel.address))
        if target is None or tunnel.instance_id not in (
            "",
            target.instance_id,
        ):
            return "target_unknown"
        ports = target.ports
        if ports is None:
            ports = self.binding.channel.settings.ports
        if tunnel.port not in ports:
            return "target_unknown"
        address = addresses.pack(target.address)
        return (
            self.binding.admission.excludes(target.port_id, address) or target
        )

    def sites(self, target: messages.Target) -> list[Dialer]:
        """Return the dialers to try, the one that last worked first."""
        last = self._sites.get(_key(target))
        able = (x for x in self.dialers if x.can_reach(target.address))
        return sorted(able, key=lambda each: each.tag != last)

    def remember(self, target: messages.Target, dialer: Dialer) -> None:
        self._sites[_key(target)] = dialer.tag

    def observe(
        self, target: messages.Target, failure: Reason | None, now: float
    ) -> None:
        self._outcomes[_key(target)] = _Outcome(now, failure)
        self.inherited = None

    def summary(self, now: float) -> messages.Dialled | None:
        if not self._outcomes:
            return self.inherited
        oldest, outcomes = now - messages.FAILURE_SECONDS, self._outcomes
        answers = [x.at for x in outcomes.values() if not x.failure]
        failed = [x for x in outcomes.values() if x.failure and x.at > oldest]
        return messages.Dialled(
            len(answers),
            max(answers, default=None),
            len(failed),
            max((each.at for each in failed), default=None),
            sum(each.failure == "guest_silent" for each in failed),
        )


def _key(target: messages.Target) -> tuple[str, str]:
    return target.port_id, target.address
