"""The body that lists a channel's open connections."""

import datetime

from pydantic import Field

from channelsvc.model.base import Model
from channelsvc.model.wire.connections import Connection


class ConnectionView(Connection):
    """An open TCP connection, UDP flow or guest RPC link."""

    started_at: datetime.datetime | None = Field(description="When it began.")
    host: str | None = Field(description="The host that has it, for admins.")


class BackendLoad(Model):
    """How busy a backend is, whatever the filters."""

    host: str | None = Field(description="As in the channel's backends.")
    port: int | None = Field(description="As in the channel's backends.")
    port_id: str | None = Field(description="As in the channel's backends.")
    drain: bool = Field(description="It is to get no new connection.")
    removed: bool = Field(
        description="The channel no longer leads there, but some connections "
        "still do."
    )
    connections: int | None = Field(
        description="Its connections and UDP flows, or its HTTP requests, on "
        "the hosts that answered. Null in place of a 0 that is not certain: "
        "a host has not answered, or has yet to drain it."
    )


class UnansweredHost(Model):
    """A host whose connections are not known."""

    host: str | None = Field(description="Its name, for admins.")
    reason: str = Field(description="Why there is no answer.")


class ConnectionList(Model):
    """A channel's connections, as its hosts have just listed them."""

    connections: list[ConnectionView] = Field(
        description="Those that pass the filters, up to limit. They are in "
        "order of age, but need not be the oldest."
    )
    total: int = Field(
        description="How many pass the filters, on the hosts that answered."
    )
    backends: list[BackendLoad] = Field(description="Each backend's count.")
    unanswered_hosts: list[UnansweredHost] = Field(
        description="Unless this is empty, there may be more connections."
    )
