"""Applies the planner's actions to the relay, and tracks what it then has."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
import contextlib
import dataclasses
import functools
import logging
from typing import NamedTuple

import pydantic

from channelsvc.agent.reconcile import outcomes
from channelsvc.agent.reconcile.outcomes import Faults
from channelsvc.agent.reconcile.planner import Actions, AppliedNetwork
from channelsvc.agent.sites import namespaces
from channelsvc.agent.sites.site import Listener
from channelsvc.agent.status import Outcome, too_old
from channelsvc.host import framing
from channelsvc.relay.api import messages
from channelsvc.relay.api.client import Rejected, RelayClient

LOG = logging.getLogger(__name__)

_CALLERS = pydantic.TypeAdapter(tuple[messages.Caller, ...])
_REFUSED = Outcome(
    "failed", "the relay refused its settings; the agent's log has the reason"
)
_UNSUPPORTED = too_old("relay", "relay_too_old")


class _Step(NamedTuple):
    """The smallest update that can fail on its own."""

    subject: str
    update: messages.RelayUpdate
    record: Callable[[], object]


class RelayDriver:
    """Drives one relay process. Every method may raise ``RelayGone``."""

    def __init__(self, client: RelayClient) -> None:
        """Start from whatever the relay already serves."""
        self.client = client
        state = client.state()
        #: None for a channel that an earlier agent sent.
        self.channels: dict[str, messages.Channel | None] = dict.fromkeys(
            state.channel_ids
        )
        self.networks = {each: AppliedNetwork() for each in state.network_ids}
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
        steps = [
            _Step(
                channel.id,
                messages.RelayUpdate(channels=(channel,)),
                functools.partial(self.channels.update, {channel.id: channel}),
            )
            for channel in channels.values()
        ]
        for actions in networks:
            steps.extend(self._steps(actions, channels))
        faults = self._send(steps)
        opening = [
            (applied, listener)
            for actions in networks
            if (applied := self.networks.get(actions.network_id))
            for listener in actions.open
            if listener.binding_id in applied.bindings
        ]
        # In parts, to stay far below the agent's limit on descriptors.
        for start in range(0, len(opening), framing.MAX_DESCRIPTORS):
            faults |= self._open(
                opening[start : start + framing.MAX_DESCRIPTORS]
            )
        return faults

    def remove_channels(self, channel_ids: set[str]) -> None:
        """Remove channels that no binding uses any more."""
        if applied := tuple(
            each for each in channel_ids if each in self.channels
        ):
            self.client.apply(messages.RelayUpdate(removed_channels=applied))
            for channel_id in applied:
                del self.channels[channel_id]

    def close_bindings(self, channel_id: str) -> set[str]:
        """Remove a channel's bindings; return the networks that had them."""
        networks = list(self._removals({channel_id}))
        self.apply({}, networks)
        return {each.network_id for each in networks}

    def remove_unknown_listeners(self) -> None:
        if tags := tuple(self._unknown_tags):
            self.client.apply(messages.RelayUpdate(removed_listeners=tags))
            self._unknown_tags.clear()

    def _removals(self, ids: Container[str]) -> Iterator[Actions]:
        """Yield the removal of each binding with such an id or channel."""
        for network_id, applied in self.networks.items():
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
    ) -> Iterator[_Step]:
        network_id = actions.network_id
        if actions.close or actions.unbind or actions.remove_network:
            yield _Step(
                network_id,
                messages.RelayUpdate(
                    removed_networks=(network_id,) * actions.remove_network,
                    removed_bindings=tuple(actions.unbind),
                    removed_listeners=tuple(x.tag for x in actions.close),
                ),
                functools.partial(self._record_removals, actions),
            )
        if actions.callers is not None:
            callers = _CALLERS.validate_json(actions.callers)
            yield _Step(
                network_id,
                messages.RelayUpdate(
                    networks=(messages.Network(network_id, callers),)
                ),
                functools.partial(self._record_callers, actions),
            )
        for binding in actions.bind:
            channel_id = binding.channel_id
            if channel_id not in self.channels and channel_id not in sending:
                continue  # It has its channel's fault.
            yield _Step(
                binding.id,
                messages.RelayUpdate(bindings=(binding,)),
                functools.partial(self._record_binding, binding),
            )

    def _record_removals(self, actions: Actions) -> None:
        applied = self.networks[actions.network_id]
        applied.listeners -= actions.close
        for binding_id in actions.unbind:
            del applied.bindings[binding_id]
        if actions.remove_network:
            del self.networks[actions.network_id]

    def _record_callers(self, actions: Actions) -> None:
        applied = self.networks.setdefault(
            actions.network_id, AppliedNetwork()
        )
        applied.callers = actions.callers

    def _record_binding(self, binding: messages.Binding) -> None:
        self.networks[binding.network_id].bindings[binding.id] = binding

    def _send(self, steps: Sequence[_Step]) -> Faults:
        """Send the steps as one update; bisect to find any that is refused."""
        if not steps:
            return {}
        try:
            closed = self.client.apply(_merged(steps))
        except Rejected as error:
            if half := len(steps) // 2:
                return self._send(steps[:half]) | self._send(steps[half:])
            LOG.error("The relay refused %s: %s", steps[0].subject, error)
            return {steps[0].subject: _REFUSED}
        for step in steps:
            step.record()
        if closed:
            self._record_closed(closed)
        return dict.fromkeys(closed, _UNSUPPORTED)

    def _record_closed(self, closed: dict[str, str]) -> None:
        """Forget what the relay removed because it cannot enforce it."""
        for key, term in closed.items() - self._logged.items():
            LOG.error("Closed %s: the relay cannot enforce %r", key, term)
        self._logged |= closed
        for actions in self._removals(closed):
            self._record_removals(actions)
        for key in closed:
            self.channels.pop(key, None)
            self.networks.pop(key, None)

    def _open(
        self, opening: Sequence[tuple[AppliedNetwork, Listener]]
    ) -> Faults:
        faults: Faults = {}
        with contextlib.ExitStack() as ours:
            offered, opened = [], []
            for applied, listener in opening:
                try:
                    sock = ours.enter_context(namespaces.listen(listener))
                except OSError as error:
                    faults[listener] = outcomes.cannot_listen(listener, error)
                else:
                    named = messages.Listener(
                        listener.tag, listener.binding_id
                    )
                    offered.append((named, sock))
                    opened.append((applied, listener, named.tag))
            refusals = self.client.listen(offered)
        for applied, listener, tag in opened:
            if tag in refusals:
                faults[listener] = outcomes.cannot_listen(
                    listener, refusals[tag]
                )
            else:
                applied.listeners.add(listener)
        return faults


def _merged(steps: Sequence[_Step]) -> messages.RelayUpdate:
    return messages.RelayUpdate(
        **{
            field.name: tuple(
                item
                for step in steps
                for item in getattr(step.update, field.name)
            )
            for field in dataclasses.fields(messages.RelayUpdate)
        }
    )
