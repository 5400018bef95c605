"""Channels: the services on offer."""

from collections.abc import Sequence
import contextlib
from typing import Unpack

from channelclient import caller, errors, fields
from channelclient.collection import Collection, Editable, Findable, parse
from channelclient.resources import Channel, ConnectionList, Target


class Targets(Collection[Target]):
    """The guests of one inbound channel, to ``list`` or ``page`` through."""

    _model, _kind = Target, "target"


class ServerPorts(Collection[Target]):
    """The ports of one server that can be a backend, to ``list``."""

    _model, _kind = Target, "port"


class Channels(Findable[Channel], Editable[Channel]):
    """The channels that the caller owns or may use."""

    _model, _kind = Channel, "channel"

    def create(self, **values: Unpack[fields.NewChannel]) -> Channel:
        """Offer a new channel."""
        return self._one("POST", fields=values)

    def find(self, name_or_id: str) -> Channel:
        """Return the channel with this id, in any case, or else this name.

        A name means the caller's own project's channel, if it has one.

        :raises NotFound: if there is none.
        :raises AmbiguousName: if that leaves several.
        """
        try:
            return super().find(name_or_id)
        except errors.AmbiguousName:
            if own := caller.project_id(self._api):
                with contextlib.suppress(errors.NotFound):
                    return self._named(name_or_id, project_id=own)
            raise

    def find_own(
        self, name: str, project_id: str | None = None
    ) -> Channel | None:
        """Return a project's channel of this name, and never another's.

        :param project_id: by default, the caller's.
        :raises AmbiguousName: if the project has several.
        """
        if not (project_id := project_id or caller.project_id(self._api)):
            raise errors.ChannelError(
                "Name the project: neither the token nor the service says "
                "which is yours"
            )
        try:
            return self._named(name, project_id=project_id)
        except errors.NotFound:
            return None

    def find_or_create(
        self, **values: Unpack[fields.NewChannel]
    ) -> tuple[Channel, bool]:
        """Create a channel, unless its project has one of that name.

        Return the channel, and whether it is new. One that exists is left as
        it is. From microversion 1.2, callers that race get the same channel.
        """
        place = values.get("name", ""), values.get("project_id")
        if found := self.find_own(*place):
            return found, False
        query = {"unique_name": True} if caller.get(self._api) else {}
        try:
            return self._one("POST", fields=values, query=query), True
        except errors.Conflict:
            # The winner of a race may also have used up the quota.
            if found := self.find_own(*place):
                return found, False
            raise

    def update(
        self,
        id: str,
        *,
        if_match: str | None = None,
        **changes: Unpack[fields.ChannelChanges],
    ) -> Channel:
        """Change the fields that are given, and leave the others."""
        return self._one("PATCH", id, fields=changes, if_match=if_match)

    def delete(
        self, id: str, *, if_match: str | None = None, cascade: bool = False
    ) -> None:
        """Delete a channel; with ``cascade``, its bindings and rules too."""
        self._send(
            "DELETE", id, query={"cascade": cascade or None}, if_match=if_match
        )

    def add_project(self, id: str, project_id: str) -> None:
        """Let a project use the channel. A private one becomes shared."""
        self._send("PUT", id, "projects", project_id)

    def remove_project(self, id: str, project_id: str) -> None:
        """Withdraw a project's access, which ends its connections."""
        self._send("DELETE", id, "projects", project_id)

    def targets(self, id: str) -> Targets:
        """Return the guests that the caller may dial through a channel."""
        return Targets(self._api, "channels", id)

    def connections(
        self, id: str, **query: str | int | None
    ) -> ConnectionList:
        """Ask a channel's hosts for its open connections.

        ``query`` holds filters and ``limit``. Look at ``unanswered_hosts``
        before taking the answer for the whole.
        """
        reply = self._send("GET", id, "connections", query=query)
        return parse(ConnectionList, reply.body)

    def tags(self, id: str) -> Sequence[str]:
        """Return the channel's tags."""
        return [*self._send("GET", id, "tags").body["tags"]]

    def set_tags(
        self, id: str, tags: Sequence[str], *, if_match: str | None = None
    ) -> None:
        """Replace all of the channel's tags."""
        self._send("PUT", id, "tags", body={"tags": tags}, if_match=if_match)

    def clear_tags(self, id: str, *, if_match: str | None = None) -> None:
        """Remove all of the channel's tags."""
        self._send("DELETE", id, "tags", if_match=if_match)

    def has_tag(self, id: str, tag: str) -> bool:
        """Tell whether there is such a channel with that tag."""
        try:
            self._send("GET", id, "tags", tag)
        except errors.NotFound:
            return False
        return True

    def add_tag(self, id: str, tag: str) -> None:
        """Add one tag."""
        self._send("PUT", id, "tags", tag)

    def remove_tag(self, id: str, tag: str) -> None:
        """Remove one tag."""
        self._send("DELETE", id, "tags", tag)
