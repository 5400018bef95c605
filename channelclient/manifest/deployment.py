"""What a service holds now, and the names that a manifest has for it."""

import collections
from collections.abc import Callable, Iterable
import functools
from typing import Any, Protocol, TypeVar

from channelclient import collection, errors
from channelclient.client import Client
from channelclient.manifest import schema
from channelclient.manifest.source import Refusal
from channelclient.resources import (
    Binding,
    Channel,
    Network,
    OptOut,
    Quota,
    Rule,
)
from channelclient.yaml_text import Location

Item = TypeVar("Item")
Owned = TypeVar("Owned", Channel, Network)
#: A project's id, and a name in that project.
Key = tuple[str, str]


class Projects(Protocol):
    """Translates between the names and the ids of projects."""

    def id_of(self, name: str) -> str:
        """Return the id for a name or an id, or raise ChannelError."""

    def name_of(self, id: str) -> str:
        """Return a name that means just this project, or else its id."""


class ProjectIds:
    """Projects that go by their ids alone, as they do without Keystone."""

    def id_of(self, name: str) -> str:
        return name

    def name_of(self, id: str) -> str:
        return id


class Deployment:
    """Reads each kind of object once, when it is first needed.

    :param project: the name or id of the project that a manifest's bare
        names are in; by default, the caller's.
    """

    def __init__(
        self,
        client: Client,
        projects: Projects | None = None,
        project: str | None = None,
    ) -> None:
        self.client = client
        self.caller = client.caller()
        projects = projects or ProjectIds()
        self._id_of = functools.cache(projects.id_of)
        self.project_name = functools.cache(projects.name_of)
        self.home = self.caller.project_id
        if project is not None:
            self.home = self.project_id(project, ("project",))

    @functools.cached_property
    def channels(self) -> dict[str, Channel]:
        return {each.id: each for each in self.client.channels.list()}

    @functools.cached_property
    def networks(self) -> dict[str, Network]:
        return {each.id: each for each in self.client.networks.list()}

    @functools.cached_property
    def bindings(self) -> list[Binding]:
        return [*self.client.bindings.list(read_only=False)]

    @functools.cached_property
    def opt_outs(self) -> dict[str, OptOut]:
        return {each.id: each for each in self.client.opt_outs.list()}

    @functools.cached_property
    def rules(self) -> list[Rule] | None:
        """None if the caller may not see rules."""
        return _if_allowed(self.client.rules.list)

    @functools.cached_property
    def quotas(self) -> list[Quota] | None:
        """None if the caller may not list quotas."""
        return _if_allowed(self.client.quotas.list)

    @functools.cached_property
    def default_quota(self) -> Quota:
        return self.client.quotas.defaults()

    @functools.cached_property
    def channels_named(self) -> dict[Key, list[Channel]]:
        return _by_name(self.channels.values())

    @functools.cached_property
    def networks_named(self) -> dict[Key, list[Network]]:
        return _by_name(self.networks.values())

    def has_twin(self, channel: Channel) -> bool:
        return len(self.channels_named[channel.project_id, channel.name]) > 1

    def project_id(self, name: str | None, at: Location) -> str:
        """Return the id of a project that a manifest names, or leaves out."""
        if name is None:
            if self.home is None:
                raise Refusal(at, "needs a project, since your token has none")
            return self.home
        try:
            return self._id_of(name)
        except (errors.Unreachable, errors.Unauthorized):
            raise
        except errors.ChannelError as error:
            raise Refusal(at, str(error)) from None

    def network_id(self, reference: schema.Reference, at: Location) -> str:
        """Return a network's id.

        A name counts only in one project, since any tenant could give a
        network the name of another's.
        """
        name = reference.name
        if collection.is_id(name):
            return name.lower()
        project_id = self.project_id(reference.project, at)
        if found := only(
            "network", self.networks_named, (project_id, name), at
        ):
            return found.id
        raise self.missing(
            "network", self.networks_named, (project_id, name), at
        )

    def missing(
        self, kind: str, named: Iterable[Key], key: Key, at: Location
    ) -> Refusal:
        """Return the refusal for a name, and say who else has it."""
        project_id, name = key
        cause = (
            f"project {self.project_name(project_id)} has no {kind} {name!r}"
        )
        if others := sorted(p for p, n in named if n == name):
            other = self.project_name(others[0])
            cause += (
                f"; for that of project {other}, write "
                f"{{name: {name}, project: {other}}}"
            )
        return Refusal(at, cause)

    def channel_reference(self, id: str) -> Any:
        """Return what a manifest calls a channel."""
        channel = self.channels.get(id)
        if channel is None or self.has_twin(channel):
            return id
        return self._reference(channel)

    def network_reference(self, id: str) -> Any:
        """Return what a manifest calls a network."""
        network = self.networks.get(id)
        if (
            network is None
            or not network.name
            or collection.is_id(network.name)
            or len(self.networks_named[network.project_id, network.name]) > 1
        ):
            return id
        return self._reference(network)

    def _reference(self, item: Channel | Network) -> Any:
        if item.project_id == self.home:
            return item.name
        return {
            "name": item.name,
            "project": self.project_name(item.project_id),
        }


def only(
    kind: str, named: dict[Key, list[Owned]], key: Key, at: Location
) -> Owned | None:
    """Return the object of a name in a project, unless there are several."""
    found = named.get(key, [])
    if len(found) > 1:
        raise Refusal(
            at,
            f"more than one {kind} of that project is named {key[1]!r}; "
            f"rename all but one: {', '.join(x.id for x in found[:5])}",
        )
    return found[0] if found else None


def _by_name(items: Iterable[Owned]) -> dict[Key, list[Owned]]:
    named = collections.defaultdict(list)
    for item in items:
        named[item.project_id, item.name].append(item)
    return dict(named)


def _if_allowed(read: Callable[[], Iterable[Item]]) -> list[Item] | None:
    try:
        return [*read()]
    except errors.Forbidden:
        return None
