"""Bindings: channels that are open on networks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
import time
from typing import Any, Unpack

from channelclient import errors, fields, transport
from channelclient.collection import Editable, parse
from channelclient.resources import Binding, Diagnosis, Removal

_SERVED = ("ACTIVE", "IDLE")
_FAULTY = ("DEGRADED", "ERROR")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class Bindings(Editable[Binding]):
    """The bindings of the caller's networks, servers and own channels."""

    _model, _kind = Binding, "binding"

    def __init__(
        self,
        api: transport.Transport,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        super().__init__(api)
        self._clock = clock
        self._sleep = sleep

    def create(self, **values: Unpack[fields.NewBinding]) -> Binding:
        """Open a channel on a network, or to a server."""
        return self._one("POST", fields=values)

    def update(
        self,
        id: str,
        *,
        if_match: str | None = None,
        **changes: Unpack[fields.BindingChanges],
    ) -> Binding:
        """Change the mode, or which ports are admitted."""
        return self._one("PATCH", id, fields=changes, if_match=if_match)

    def unbind(
        self, id: str, *, if_match: str | None = None
    ) -> Binding | None:
        """Delete a binding; return the one that a rule puts in its place.

        None means that the channel is closed. A mandatory rule keeps it open
        on the link-local address when a binding in port mode is deleted.
        """
        before = self.get(id)
        self.delete(id, if_match=if_match)
        if not before.mandatory:
            return None
        # The first release names no successor in its answer.
        place = self.list(
            channel_id=before.channel_id,
            network_id=before.network_id,
            server_id=None if before.network_id else before.server_id,
        )
        same = (x for x in place if x.server_id in (before.server_id, None))
        return next(same, None)

    def approve(
        self,
        id: str,
        *,
        if_match: str | None = None,
        revision: int | None = None,
    ) -> Binding:
        """As the channel's owner, let a binding be served.

        :param revision: raise PreconditionFailed unless it still has this.
        """
        return self._decide(id, "approve", if_match, revision=revision)

    def reject(
        self,
        id: str,
        *,
        if_match: str | None = None,
        revision: int | None = None,
        reason: str | None = None,
    ) -> Binding:
        """As the channel's owner, refuse a binding, or end its service.

        :param revision: raise PreconditionFailed unless it still has this.
        :param reason: shown to the network's project.
        """
        return self._decide(
            id, "reject", if_match, revision=revision, reason=reason
        )

    def _decide(
        self, id: str, action: str, if_match: str | None, **values: object
    ) -> Binding:
        body = {n: value for n, value in values.items() if value is not None}
        if body:
            # Microversion 1.0 would ignore the body, and decide all the same.
            current = self.get(id)
            if "rejection_reason" not in current.model_fields_set:
                if body.get("reason"):
                    raise errors.ChannelError(
                        "A reason needs microversion 1.1 of the service"
                    )
                if body.get("revision", current.revision) != current.revision:
                    raise errors.PreconditionFailed(
                        412, "the binding has changed", "channel.stale"
                    )
                if_match = if_match or current.etag
        reply = self._send(
            "POST", id, action, body=body or None, if_match=if_match
        )
        return parse(Binding, reply.body.get("binding"), reply.etag)

    def diagnose(
        self,
        id: str,
        *,
        port_id: str | None = None,
        server_id: str | None = None,
    ) -> Diagnosis:
        """Check each hop to the backends, for one guest if one is named."""
        query = {"port_id": port_id, "server_id": server_id}
        reply = self._send("GET", id, "diagnosis", query=query)
        return parse(Diagnosis, reply.body.get("diagnosis"))

    def wait(self, id: str, timeout: float = 60) -> Binding:
        """Return a binding once it is ACTIVE or IDLE.

        IDLE counts as BUILD while an agent has yet to report.

        :raises WaitFailed: as soon as it has any other status but BUILD.
        :raises WaitTimeout: if it is in BUILD after ``timeout`` seconds.
        """
        [binding] = self._settled(lambda: [self.get(id)], timeout)
        if binding.status not in _SERVED:
            raise _failure(errors.WaitFailed, [binding], "is")
        return binding

    def wait_all(
        self, timeout: float = 60, **filters: Any
    ) -> Sequence[Binding]:
        """Return the bindings that match, once none is in BUILD.

        One that is pending, rejected or disabled is no failure here.

        :raises WaitFailed: if any is then DEGRADED or in ERROR.
        :raises WaitTimeout: if any is in BUILD after ``timeout`` seconds.
        """
        bindings = self._settled(lambda: self.list(**filters), timeout)
        if faulty := [each for each in bindings if each.status in _FAULTY]:
            raise _failure(errors.WaitFailed, faulty, "is")
        return bindings

    def removal(self, id: str) -> Removal:
        """Return what is left of a deleted binding. Since microversion 1.2."""
        reply = self._api.request("GET", transport.path("removals", id))
        return parse(Removal, reply.body.get("removal"))

    def wait_gone(self, id: str, timeout: float = 60) -> None:
        """Return once no host serves a deleted binding, and its port is gone.

        :raises WaitTimeout: if that is not so after ``timeout`` seconds.
        """
        for _ in self._polls(timeout):
            left = self.removal(id)
            if not (left.served or left.has_port):
                return
        raise errors.WaitTimeout(
            f"Binding {id} is deleted, but after {timeout:g} s not yet gone",
            id,
            "DELETED",
            "a host has not reported that it is closed"
            if left.served
            else "its Neutron port is still there",
        )

    def _settled(
        self, read: Callable[[], Iterable[Binding]], timeout: float
    ) -> Sequence[Binding]:
        for _ in self._polls(timeout):
            bindings = [*read()]
            building = [
                each
                for each in bindings
                if each.status == "BUILD" or each.awaits_agent
            ]
            if not building:
                return bindings
        raise _failure(
            errors.WaitTimeout, building, f"is, after {timeout:g} s, still in"
        )

    def _polls(self, timeout: float) -> Iterator[None]:
        """Yield at once, and then ever more rarely until the time is up."""
        deadline = self._clock() + timeout
        pause = _FIRST_PAUSE
        yield
        while (left := deadline - self._clock()) > 0:
            self._sleep(min(pause, left))
            pause = min(pause * 1.5, _LONGEST_PAUSE)
            yield


def _failure(
    kind: type[errors.WaitFailed], bindings: Sequence[Binding], verb: str
) -> errors.WaitFailed:
    first = bindings[0]
    others = f" (one of {len(bindings)})" if len(bindings) > 1 else ""
    return kind(
        f"Binding {first.id}{others} {verb} {first.status}",
        first.id,
        first.status,
        "an agent has yet to report"
        if first.awaits_agent
        else first.status_detail,
    )
