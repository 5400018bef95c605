"""``channel create --from-catalog``: the cloud's own APIs, as channels.

A channel's backends serve all of its names, so each host in Keystone's
catalog gets a channel of its own, with all of that host's ports.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
import ipaddress
from typing import TYPE_CHECKING, Any
import urllib.parse

from osc_lib import exceptions

from channelclient import errors

if TYPE_CHECKING:
    from channelclient.client import Client
    from channelclient.resources import Channel

#: By a URL's scheme: the channel's protocol, and the default port.
_SCHEMES = {"https": ("tls", 443), "http": ("http", 80)}
#: The fields that the catalog decides, and their options.
_DECIDED = {
    "protocol": "--protocol",
    "ports": "--port",
    "hostnames": "--hostname",
    "direction": "--inbound",
}


def channels(
    urls: Mapping[str, Sequence[str]],
    values: Mapping[str, Any],
    warn: Callable[[str], None],
) -> list[dict[str, Any]]:
    """Return the fields of the channels that offer some endpoints.

    :param urls: by service type.
    :param values: the fields that the user gave, for every channel.
    """
    for name in _DECIDED.keys() & values.keys():
        raise exceptions.CommandError(
            f"{_DECIDED[name]} does not go with --from-catalog, which takes "
            "that from the endpoints"
        )
    found: dict[tuple[str, str], dict[int, set[str]]] = {}
    for service, own in urls.items():
        for url in own:
            try:
                host, protocol, port = _parse(url)
            except ValueError as error:
                warn(f"Leaving out {service} at {url!r}: {error}")
            else:
                ports = found.setdefault((host, protocol), {})
                ports.setdefault(port, set()).add(service)
    if not found:
        raise exceptions.CommandError(
            "The catalog has no public endpoint that a channel can offer by "
            "name"
        )
    made = []
    for (host, protocol), ports in sorted(found.items()):
        if 80 in ports:
            warn(
                f"{host} uses port 80, which Neutron's metadata has on the "
                "link-local address; bind its channel in port mode"
            )
        services = ", ".join(sorted(set().union(*ports.values())))
        fields = {
            "description": f"OpenStack APIs: {services}"[:255],
            "protocol": protocol,
            "hostnames": [host],
            "ports": sorted(ports),
            "backends": [{"host": host}],
            **values,
        }
        if len(found) > 1:
            fields["name"] = f"{values['name']}-{protocol}-{host}"
        made.append(fields)
    return made


def create(
    client: "Client", every: Iterable[dict[str, Any]], or_show: bool = False
) -> "list[Channel]":
    """Create all of some channels or, if one is refused, none.

    :param or_show: take those that exist already as they are.
    """
    offered: list[Channel] = []
    made: list[Channel] = []
    for fields in every:
        try:
            if or_show:
                channel, new = client.channels.find_or_create(**fields)
            else:
                channel, new = client.channels.create(**fields), True
        except errors.ChannelError as error:
            left = ", ".join(x.id for x in made if not _delete(client, x))
            raise exceptions.CommandError(
                f"Cannot offer {fields['hostnames'][0]}: {error}"
                + (f"; delete these channels by hand: {left}" if left else "")
            ) from error
        offered.append(channel)
        if new:
            made.append(channel)
    return offered


def _delete(client: "Client", channel: "Channel") -> bool:
    try:
        client.channels.delete(channel.id)
    except errors.ChannelError:
        return False
    return True


def _parse(url: str) -> tuple[str, str, int]:
    """Return an endpoint's host name, protocol and port.

    :raises ValueError: if no channel can offer it by name.
    """
    parts = urllib.parse.urlsplit(url)
    if parts.scheme not in _SCHEMES or not parts.hostname:
        raise ValueError("it is not an http or https URL")
    protocol, default_port = _SCHEMES[parts.scheme]
    try:
        ipaddress.ip_address(parts.hostname)
    except ValueError:
        host = parts.hostname.removesuffix(".")
        return host, protocol, parts.port or default_port
    raise ValueError("it has an address, and guests need a host name")
