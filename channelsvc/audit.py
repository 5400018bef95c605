"""Notifications of every change, sent without making a request wait."""

from collections.abc import Iterable
import dataclasses
from importlib import metadata
import logging
import queue
from typing import Any

from oslo_config import cfg
from oslo_context import context
import oslo_messaging

from channelsvc import stuck_threads
from channelsvc.background import Task, TryAgain, first_line, run_briefly
from channelsvc.broker.oslo_private import Rabbit, SendFailures
from channelsvc.model.base import Model
from channelsvc.model.intent.binding_resolution import BindingChanges
from channelsvc.model.intent.channel import PUBLIC_FIELDS, Channel

LOG = logging.getLogger(__name__)

#: Of the payload. Fields are only ever added within a major version.
VERSION = "1.0"

_BACKLOG = 1000
_DRIVERS = "oslo.messaging.notify.drivers"
_CONTEXT_KEYS = ("request_id", "global_request_id", "user_id", "project_id")


@dataclasses.dataclass(frozen=True)
class Event:
    """One change: ``channel.binding.create``, say."""

    type: str
    payload: dict[str, Any]


def event(resource: str, action: str, subject: Model, **more: Any) -> Event:
    """Describe a change. A channel is reduced to its public fields."""
    include = set(PUBLIC_FIELDS) if isinstance(subject, Channel) else None
    fields = subject.model_dump(mode="json", include=include)
    return Event(
        f"channel.{resource}.{action}",
        {"version": VERSION, resource: fields, **more},
    )


def events_of(changes: BindingChanges) -> list[Event]:
    """Describe what rules and port conflicts did to bindings."""
    return [
        event("binding", action, binding)
        for action, bindings in (
            ("delete", changes.deleted),
            ("update", changes.updated),
            ("create", changes.created),
        )
        for binding in bindings
    ]


class Audit:
    """Sends events in order, from a thread of its own."""

    def __init__(self, conf: cfg.ConfigOpts, service: str = "api") -> None:
        transport = oslo_messaging.get_notification_transport(conf)
        if rabbit := Rabbit.of(transport):
            rabbit.notify_passively()
        self._failures = SendFailures(transport)
        self._notifier = oslo_messaging.Notifier(
            transport, f"channelsvc-{service}.{conf.host}"
        )
        if self._notifier.retry == -1:
            # Both mean "for ever", but on its first connection the RabbitMQ
            # driver takes -1 for "never", and drops the notification.
            self._notifier.retry = None
        self._drivers = set(conf.oslo_messaging_notifications.driver)
        self._unsent = queue.Queue[
            tuple[context.RequestContext, list[Event]]
        ]()
        self._sender = Task("Sending notifications", self._send_oldest)

    @property
    def enabled(self) -> bool:
        """Tell whether some driver takes notifications.

        The library only warns of a driver that does not exist.
        """
        return any(
            metadata.entry_points(group=_DRIVERS, name=name)
            for name in self._drivers - {"noop"}
        )

    def send(self, events: Iterable[Event]) -> None:
        """Call this after the commit. It never blocks or fails."""
        batch = list(events)
        if not (batch and self._notifier.is_enabled()):
            return
        if self._unsent.qsize() >= _BACKLOG:
            LOG.error(
                "Dropping %d notifications: %d changes already wait for the "
                "broker",
                len(batch),
                _BACKLOG,
            )
            return
        self._unsent.put((_current_context(), batch))
        self._sender.start()  # Late, as a WSGI server may fork after loading.
        self._sender.trigger()

    def deliver(self, events: Iterable[Event]) -> None:
        """Send from this thread, for a caller that must know it was done.

        :raises TryAgain: if the broker did not take one.
        """
        caller = context.RequestContext(overwrite=False)
        for each in events:
            self._notifier.info(caller, each.type, each.payload)
            stuck_threads.progressed()
            if failure := self._failures.take():
                raise TryAgain(first_line(failure))

    def send_binding_changes(self, changes: BindingChanges) -> None:
        """Send the events of ``db.intent.resolution.resolve``."""
        self.send(events_of(changes))

    def flush(self, timeout: float = 5) -> None:
        """Wait up to ``timeout`` seconds for queued events to be sent."""
        if not run_briefly(self._unsent.join, timeout):
            LOG.error("Stopping with notifications unsent")

    def _send_oldest(self) -> bool:
        if self._unsent.empty():
            return False
        caller, batch = self._unsent.get()
        try:
            for each in batch:
                with stuck_threads.watched(self._sender.name, vital=False):
                    self._notifier.info(caller, each.type, each.payload)
        finally:
            self._unsent.task_done()
        return True


def _current_context() -> context.RequestContext:
    current = context.get_current()
    known: dict[str, Any] = {
        key: getattr(current, key, None) for key in _CONTEXT_KEYS
    }
    return context.RequestContext(overwrite=False, **known)
