"""The methods of ``conn.channel``."""

from collections.abc import Iterator, Sequence
import functools
from typing import Any

from openstack import exceptions, proxy, utils

from channelclient.client import Client
from channelclient.sdk.conventions import (
    Record,
    Reference,
    each,
    find,
    id_of,
    one,
    sdk_errors,
)


class Proxy(proxy.Proxy):
    """The channel service, with the SDK's names, defaults and exceptions.

    Wherever an id is taken, so is the object. ``attrs`` are the API's fields,
    and ``query`` its filters. An update also takes ``if_match``.
    """

    @functools.cached_property
    def client(self) -> Client:
        """The client underneath, for whatever has no method here."""
        return Client.from_region(self._connection.config)

    def channels(self, **query: Any) -> Iterator[Record]:
        """Yield the channels that the caller owns or may use."""
        return each(self.client.channels.list(**query))

    def get_channel(self, channel: Reference) -> Record:
        """Return one channel, by id."""
        return one(self.client.channels.get, id_of(channel))

    def find_channel(
        self, name_or_id: str, ignore_missing: bool = True
    ) -> Record | None:
        """Return the channel with this name or id."""
        return find(self.client.channels.find, name_or_id, ignore_missing)

    def create_channel(self, **attrs: Any) -> Record:
        """Offer a new channel."""
        return one(self.client.channels.create, **attrs)

    def update_channel(self, channel: Reference, **attrs: Any) -> Record:
        """Change the fields that are given."""
        return one(self.client.channels.update, id_of(channel), **attrs)

    def delete_channel(
        self,
        channel: Reference,
        ignore_missing: bool = True,
        cascade: bool = False,
    ) -> None:
        """Delete a channel; with ``cascade``, its bindings and rules too."""
        with sdk_errors(ignore_missing):
            self.client.channels.delete(id_of(channel), cascade=cascade)

    def add_project_to_channel(
        self, channel: Reference, project: Reference
    ) -> None:
        """Let a project use a channel. A private one becomes shared."""
        with sdk_errors():
            self.client.channels.add_project(id_of(channel), id_of(project))

    def remove_project_from_channel(
        self,
        channel: Reference,
        project: Reference,
        ignore_missing: bool = True,
    ) -> None:
        """Withdraw a project's access, which ends its connections."""
        with sdk_errors(ignore_missing):
            self.client.channels.remove_project(id_of(channel), id_of(project))

    def targets(self, channel: Reference, **query: Any) -> Iterator[Record]:
        """Yield the guests that an inbound channel lets the caller dial."""
        return each(self.client.channels.targets(id_of(channel)).list(**query))

    def get_connections(self, channel: Reference, **query: Any) -> Record:
        """Return a channel's ``connections``, and its ``unanswered_hosts``."""
        return one(self.client.channels.connections, id_of(channel), **query)

    def usages(self, **query: Any) -> Iterator[Record]:
        """Yield the traffic of each project, channel and day."""
        return each(self.client.usage.list(**query))

    def bindings(self, **query: Any) -> Iterator[Record]:
        """Yield the bindings of the caller's networks and channels."""
        return each(self.client.bindings.list(**query))

    def get_binding(self, binding: Reference) -> Record:
        """Return one binding, by id."""
        return one(self.client.bindings.get, id_of(binding))

    def create_binding(self, **attrs: Any) -> Record:
        """Open a channel on a network, or to a server."""
        return one(self.client.bindings.create, **attrs)

    def update_binding(self, binding: Reference, **attrs: Any) -> Record:
        """Change the fields that are given."""
        return one(self.client.bindings.update, id_of(binding), **attrs)

    def delete_binding(
        self, binding: Reference, ignore_missing: bool = True
    ) -> None:
        """Close a channel on a network."""
        with sdk_errors(ignore_missing):
            self.client.bindings.delete(id_of(binding))

    def approve_binding(self, binding: Reference) -> Record:
        """As the channel's owner, let a binding be served."""
        return one(self.client.bindings.approve, id_of(binding))

    def reject_binding(
        self, binding: Reference, reason: str | None = None
    ) -> Record:
        """As the channel's owner, refuse a binding, or end its service."""
        return one(self.client.bindings.reject, id_of(binding), reason=reason)

    def diagnose_binding(self, binding: Reference, **query: Any) -> Record:
        """Check each hop; for one guest, give its port_id or server_id."""
        return one(self.client.bindings.diagnose, id_of(binding), **query)

    def wait_for_binding(
        self, binding: Reference, wait: float = 120
    ) -> Record:
        """Return a binding once it is ACTIVE or IDLE.

        :raises ResourceFailure: if it has any other status but BUILD.
        :raises ResourceTimeout: if it is in BUILD after ``wait`` seconds.
        """
        return one(self.client.bindings.wait, id_of(binding), wait)

    def wait_for_delete(self, res: Reference, wait: float = 120) -> None:
        """Return once no host serves a deleted binding, and its port is gone.

        :raises ResourceTimeout: if that is not so after ``wait`` seconds.
        """
        with sdk_errors():
            self.client.bindings.wait_gone(id_of(res), wait)

    def wait_for_status(
        self,
        res: Reference,
        status: str = "ACTIVE",
        failures: Sequence[str] | None = None,
        interval: float = 2,
        wait: int | None = 120,
    ) -> Record:
        """Return a binding once it has exactly this status.

        :raises ResourceFailure: on one of ``failures``; by default, ERROR.
        :raises ResourceTimeout: after ``wait`` seconds.
        """
        failed = ["ERROR"] if failures is None else [*map(str.upper, failures)]
        late = f"Timeout waiting for binding {id_of(res)} to be {status}"
        ticks = utils.iterate_timeout(wait, late, interval)
        while (binding := self.get_binding(res)).status != status.upper():
            if binding.status in failed:
                raise exceptions.ResourceFailure(
                    f"Binding {binding.id} is {binding.status}: "
                    f"{binding.status_detail}"
                )
            next(ticks)
        return binding

    def rules(self, **query: Any) -> Iterator[Record]:
        """Yield the auto-bind rules."""
        return each(self.client.rules.list(**query))

    def get_rule(self, rule: Reference) -> Record:
        """Return one rule, by id."""
        return one(self.client.rules.get, id_of(rule))

    def find_rule(
        self, name_or_id: str, ignore_missing: bool = True
    ) -> Record | None:
        """Return the rule with this name or id."""
        return find(self.client.rules.find, name_or_id, ignore_missing)

    def create_rule(self, **attrs: Any) -> Record:
        """Bind a channel to every network that matches, now and later."""
        return one(self.client.rules.create, **attrs)

    def update_rule(self, rule: Reference, **attrs: Any) -> Record:
        """Change the fields that are given."""
        return one(self.client.rules.update, id_of(rule), **attrs)

    def delete_rule(
        self, rule: Reference, ignore_missing: bool = True
    ) -> None:
        """Delete a rule."""
        with sdk_errors(ignore_missing):
            self.client.rules.delete(id_of(rule))

    def quotas(self, **query: Any) -> Iterator[Record]:
        """Yield the projects' own quotas."""
        return each(self.client.quotas.list(**query))

    def get_quota(self, project: Reference) -> Record:
        """Return a project's quota and usage."""
        return one(self.client.quotas.get, _project_id(project))

    def get_quota_default(self) -> Record:
        """Return the quota of a project that has none of its own."""
        return one(self.client.quotas.defaults)

    def update_quota(self, project: Reference, **attrs: Any) -> Record:
        """Change a project's limits, or the CIDRs delegated to it."""
        return one(self.client.quotas.update, _project_id(project), **attrs)

    def delete_quota(
        self, project: Reference, ignore_missing: bool = True
    ) -> None:
        """Give a project the defaults again."""
        with sdk_errors(ignore_missing):
            self.client.quotas.delete(_project_id(project))

    def networks(self, **query: Any) -> Iterator[Record]:
        """Yield the networks that the caller may bind channels to."""
        return each(self.client.networks.list(**query))

    def find_network(
        self, name_or_id: str, ignore_missing: bool = True
    ) -> Record | None:
        """Return the network with this name or id."""
        return find(self.client.networks.find, name_or_id, ignore_missing)

    def presets(self, **query: Any) -> Iterator[Record]:
        """Yield the presets."""
        return each(self.client.presets.list(**query))

    def agents(self, **query: Any) -> Iterator[Record]:
        """Yield the hosts' agents."""
        return each(self.client.agents.list(**query))

    def get_agent(self, agent: Reference) -> Record:
        """Return one agent, by host."""
        return one(self.client.agents.get, id_of(agent, "host"))

    def update_agent(self, agent: Reference, *, drain: bool) -> Record:
        """Drain a gateway, or stop draining it."""
        host = id_of(agent, "host")
        return one(self.client.agents.update, host, drain=drain)

    def delete_agent(
        self, agent: Reference, ignore_missing: bool = True
    ) -> None:
        """Forget the agent of a host that has gone."""
        with sdk_errors(ignore_missing):
            self.client.agents.delete(id_of(agent, "host"))


def _project_id(project: Reference) -> str:
    """Take a project, its id, or its quota."""
    is_quota = not isinstance(project, str) and "project_id" in project
    return id_of(project, "project_id" if is_quota else "id")
