"""Applies the planner's actions to the relay, and tracks what it then has."""

from collections.abc import Container, Iterator, Mapping, Sequence
import contextlib
import dataclasses
import logging

import pydantic

from channelsvc.agent.haproxy import backend_sockets
from channelsvc.agent.reconcile import outcomes
from channelsvc.agent.reconcile.applied_networks import AppliedNetworks
from channelsvc.agent.reconcile.outcomes import Faults
from channelsvc.agent.reconcile.planner import Actions, AppliedNetwork
from channelsvc.agent.sites import namespaces
from channelsvc.agent.sites.site import Listener
from channelsvc.agent.status import Outcome, too_old
from channelsvc.agent.sync import stored_network
from channelsvc.host import framing
from channelsvc.relay.api import catalogue, messages
from channelsvc.relay.api.client import RelayClient, Sockets

LOG = logging.getLogger(__name__)

_CALLERS = pydantic.TypeAdapter(
    tuple[messages.Caller, ...], config={"cache_strings": "keys"}
)
_REFUSED = Outcome(
    "failed", "the relay refused its settings; the agent's log has the reason"
)
_UNSUPPORTED = too_old("relay", "relay_too_old")

#: The smallest update that can fail on its own.
_Step = messages.Channel | Actions


class RelayDriver:
    """Drives one relay process. Every method may raise ``RelayGone``."""

    def __init__(self, client: RelayClient, haproxy_directory: str) -> None:
        """Start from whatever the relay already serves."""
        self.client = client
        self._haproxy_directory = haproxy_directory
        # The channels of legs that have been removed.
        self._spent: set[str] = set()
        state = client.state()
        self.had_bindings = state.had_bindings
        #: None for a channel that an earlier agent sent.
        self.channels: dict[str, messages.Channel | None] = dict.fromkeys(
            state.channel_ids
        )
        self.networks = AppliedNetworks()
        self.networks.update((x, AppliedNetwork()) for x in state.network_ids)
        #: Listeners of another release, which a fresh plan replaces.
        self._unknown_tags: list[str] = []
        self._logged: dict[str, str] = {}
        network_of = {}
        for binding in state.bindings:
            network_of[binding.id] = self.networks[binding.network_id]
            network_of[binding.id].bindings[binding.id] = binding
        for each in state.listeners:
            if listener := Listener.from_tag(each.tag):
                network_of[each.binding_id].listeners.add(listener)
            else:
                self._unknown_tags.append(each.tag)

    def bindings(self) -> dict[str, messages.Binding]:
        """Return every binding that the relay has, by id."""
        networks = (each for _, each in self.networks.scan())
        return {x.id: x for each in networks for x in each.bindings.values()}

    def needs_channel(
        self, channel: messages.Channel, may_replace: bool
    ) -> bool:
        """Tell whether a channel has to be sent."""
        return channel.id not in self.channels or (
            may_replace and self.channels[channel.id] != channel
        )

    def apply(
        self,
        channels: Mapping[str, messages.Channel],
        networks: Sequence[Actions],
    ) -> Faults:
        """Carry out actions, and return why some of them failed."""
        steps: list[_Step] = list(channels.values())
        for actions in networks:
            steps.extend(self._steps(actions, channels))
        faults = self._send(steps)
        opening = [
            (listener, applied)
            for actions in networks
            if (applied := self.networks.get(actions.network_id))
            for listener in actions.open
            if listener.binding_id in applied.bindings
        ]
        # In parts, to stay far below the agent's limit on descriptors.
        for part in framing.chunks(opening, messages.LISTENERS_PER_MESSAGE):
            faults |= self._open(dict(part))
        self.networks.pack()
        return faults

    def remove_channels(self, channel_ids: set[str]) -> None:
        """Remove channels that no binding uses any more."""
        unused = self.channels.keys() & (channel_ids | self._spent)
        self._spent = set()
        # Every network shares the catalogue's, and no plan names it.
        unused.discard(catalogue.CHANNEL.id)
        if not self.networks:
            unused |= self.channels.keys() & {catalogue.CHANNEL.id}
        # No plan names a leg's channel, which has its binding's id.
        if unused and (applied := tuple(unused - self.bindings().keys())):
            self.client.apply(messages.RelayUpdate(removed_channels=applied))
            for channel_id in applied:
                del self.channels[channel_id]

    def remove_unknown_listeners(self) -> None:
        if tags := tuple(self._unknown_tags):
            self.client.apply(messages.RelayUpdate(removed_listeners=tags))
            self._unknown_tags.clear()

    def _removals(self, ids: Container[str]) -> Iterator[Actions]:
        """Yield the removal of each binding with such an id or channel."""
        for network_id, applied in self.networks.scan():
            if unbind := {
                each.id
                for each in applied.bindings.values()
                if each.id in ids or each.channel_id in ids
            }:
                close = {
                    x for x in applied.listeners if x.binding_id in unbind
                }
                yield Actions(network_id, close, unbind)

    def _steps(
        self, actions: Actions, sending: Container[str]
    ) -> Iterator[Actions]:
        """Split actions into removals, callers and single bindings."""
        network_id = actions.network_id
        if actions.close or actions.unbind or actions.remove_network:
            yield dataclasses.replace(actions, callers=None, bind=[])
        if actions.callers is not None:
            yield Actions(
                network_id,
                callers=actions.callers,
                project_id=actions.project_id,
            )
        for each in actions.bind:
            # Otherwise it already has its channel's fault.
            if each.channel_id in self.channels or each.channel_id in sending:
                yield Actions(network_id, bind=[each])

    def _record(self, step: _Step) -> None:
        if isinstance(step, messages.Channel):
            self.channels[step.id] = step
        elif step.remove_network:
            self._spent.update(self.networks.pop(step.network_id).bindings)
        else:
            applied = self.networks.setdefault(
                step.network_id, AppliedNetwork()
            )
            applied.listeners -= step.close
            self._spent |= step.unbind
            for binding_id in step.unbind:
                del applied.bindings[binding_id]
            applied.bindings |= {each.id: each for each in step.bind}
            if step.callers is not None:
                applied.callers, applied.project_id = (
                    step.callers,
                    step.project_id,
                )

    def _send(self, steps: Sequence[_Step]) -> Faults:
        """Send the steps as one update; bisect to find any that is refused."""
        if not steps:
            return {}
        try:
            closed = self.client.apply(_update(steps))
        except framing.Rejected as error:
            if half := len(steps) // 2:
                return self._send(steps[:half]) | self._send(steps[half:])
            subject = _subject(steps[0])
            LOG.error("The relay refused %s: %s", subject, error)
            return {subject: _REFUSED}
        for step in steps:
            self._record(step)
        if closed:
            self._record_closed(closed)
        return dict.fromkeys(closed, _UNSUPPORTED)

    def _record_closed(self, closed: dict[str, str]) -> None:
        """Forget what the relay removed because it cannot enforce it."""
        for key, term in closed.items() - self._logged.items():
            LOG.error("Closed %s: the relay cannot enforce %r", key, term)
        self._logged |= closed
        for actions in self._removals(closed):
            self._record(actions)
        for key in closed:
            self.channels.pop(key, None)
            self.networks.pop(key, None)

    def _open(self, opening: dict[Listener, AppliedNetwork]) -> Faults:
        faults: Faults = {}
        with contextlib.ExitStack() as ours:
            offered = []
            for listener in opening:
                try:
                    offered.append(self._offer(listener, ours))
                except OSError as error:
                    faults[listener] = outcomes.cannot_listen(listener, error)
            refusals = self.client.listen(offered)
        for listener, applied in opening.items():
            if refusal := refusals.get(listener.tag):
                faults[listener] = outcomes.cannot_listen(listener, refusal)
            elif listener not in faults:
                applied.listeners.add(listener)
        return faults

    def _offer(
        self, listener: Listener, ours: contextlib.ExitStack
    ) -> tuple[messages.Listener, Sockets]:
        """Open a listener's sockets, which are closed with ``ours``."""
        named = messages.Listener(listener.tag, listener.binding_id)
        endpoint = listener.endpoint
        if listener.transport == "dial":
            sockets = namespaces.dial_sockets(endpoint)
            for sock in sockets:
                ours.enter_context(sock)
            dial = messages.Dial(endpoint.address, endpoint.device)
            return dataclasses.replace(named, dial=dial), sockets
        if listener.transport == "named":
            group = repr((*endpoint, listener.port))
            named = dataclasses.replace(named, group=group)
        if endpoint.namespace:
            return named, ours.enter_context(namespaces.listen(listener))
        if listener.transport == "probe":
            named = dataclasses.replace(named, probe=True)
        sock = backend_sockets.listen(
            self._haproxy_directory, endpoint.address
        )
        return named, ours.enter_context(sock)


def _subject(step: _Step) -> str:
    if isinstance(step, messages.Channel):
        return step.id
    return step.bind[0].id if step.bind else step.network_id


def _update(steps: Sequence[_Step]) -> messages.RelayUpdate:
    actions = [each for each in steps if isinstance(each, Actions)]
    return messages.RelayUpdate(
        channels=tuple(x for x in steps if isinstance(x, messages.Channel)),
        networks=tuple(
            messages.Network(
                x.network_id,
                _CALLERS.validate_json(stored_network.unpack(x.callers)),
                project_id=x.project_id,
            )
            for x in actions
            if x.callers is not None
        ),
        bindings=tuple(each for x in actions for each in x.bind),
        removed_networks=tuple(
            x.network_id for x in actions if x.remove_network
        ),
        removed_bindings=tuple(each for x in actions for each in x.unbind),
        removed_listeners=tuple(each.tag for x in actions for each in x.close),
    )
