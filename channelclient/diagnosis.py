"""Diagnosing a channel on a network, whether or not it is bound there."""

import shlex
from typing import TYPE_CHECKING

from channelclient import errors
from channelclient.resources import Channel, Diagnosis, Hop, Network

if TYPE_CHECKING:
    from channelclient.client import Client

_SHARE = "the channel's owner can share it"
#: The hops that come after ``binding``.
LATER_HOPS = (
    "agent",
    "site",
    "listener",
    "route",
    "security_group",
    "identity",
    "limits",
    "backend_name",
    "backend_connection",
    "backend_tls",
)


def unbound(client: "Client", channel: str, network: Network) -> Diagnosis:
    """Explain a channel, by name or id, that has no binding on a network."""
    try:
        found = client.channels.find(channel)
    except errors.NotFound:
        sharing = _hop(
            "sharing",
            "failed",
            f"no channel {channel!r} exists that your project may use",
            _SHARE,
        )
        binding = _hop("binding", "unchecked", "there is no channel to bind")
    else:
        sharing, binding = _sharing(found, network), _binding(found, network)
    hops = [
        sharing,
        _hop("approval", "unchecked", "there is no binding"),
        binding,
        *(_hop(x, "unchecked", "there is no binding") for x in LATER_HOPS),
    ]
    fault = next(hop.name for hop in hops if hop.result == "failed")
    return Diagnosis(binding_id=None, fault=fault, hops=hops)


def _sharing(channel: Channel, network: Network) -> Hop:
    if network.read_only and channel.visibility != "public":
        return _hop("sharing", "unchecked", "the network is another project's")
    if (
        channel.visibility == "public"
        or channel.project_id == network.project_id
        # Those who only use a channel see it because it is shared with them.
        or channel.shared_with is None
        or (
            channel.visibility == "shared"
            and network.project_id in channel.shared_with
        )
    ):
        detail = "the network's project may use the channel"
        return _hop("sharing", "passed", detail)
    detail = "the channel is not shared with the network's project"
    pair = shlex.join([channel.id, network.project_id])
    command = f"openstack channel add project {pair}"
    return _hop("sharing", "failed", detail, _SHARE, command)


def _binding(channel: Channel, network: Network) -> Hop:
    if network.read_only:
        detail = "the channel is not open to your servers on the network"
        return _hop(
            "binding", "failed", detail, "the network's owner can bind it"
        )
    return _hop(
        "binding",
        "failed",
        "the network has opted out of the channel"
        if channel.id in network.opted_out
        else "the channel is not bound to the network",
        "bind it",
        f"openstack channel bind {shlex.join([channel.id, network.id])}",
    )


def _hop(
    name: str, result: str, detail: str, remedy: str = "", command: str = ""
) -> Hop:
    return Hop(
        name=name, result=result, detail=detail, remedy=remedy, command=command
    )
