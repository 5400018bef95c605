"""An inbound channel's targets, in the formats of Prometheus and Ansible."""

import collections
from collections.abc import Iterable, Mapping
import re
import shlex
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from channelclient.resources import Channel, Target

# Ansible reads other characters in a name as patterns, ports or templates.
_HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_RESERVED = re.compile(
    r"all|ungrouped|localhost|127\.0\.0\.1|(project|network)_.*"
    r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)


def _guests(targets: Iterable["Target"]) -> dict[str, "Target"]:
    """Return one target for each guest, by the id that the proxy takes."""
    guests: dict[str, Target] = {}
    for target in targets:
        guests.setdefault(target.instance_id or target.port_id, target)
    return guests


def prometheus(
    channel: "Channel", targets: Iterable["Target"]
) -> list[dict[str, Any]]:
    """Return what ``file_sd_configs`` reads, as the proxy would serve it."""
    return [
        {
            "targets": [f"{name}:{port}" for port in channel.ports],
            "labels": {
                "project_id": target.project_id or "",
                "instance_id": target.instance_id or "",
                "__meta_channel_id": channel.id,
                "__meta_channel_name": channel.name,
                "__meta_channel_network_id": target.network_id,
                "__meta_channel_port_id": target.port_id,
                "__meta_channel_ip_address": target.ip_address,
            },
        }
        for name, target in _guests(targets).items()
    ]


def ansible(
    channel: "Channel",
    targets: Iterable["Target"],
    names: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Return an inventory, to save as JSON or YAML.

    It has a group for each project and for each network.

    :param names: the servers' names, by id. A host goes by its id if it has
        no name that is plain and unique.
    """
    targets, names = list(targets), names or {}
    guests = _guests(targets)
    uses = collections.Counter(names.get(key) for key in guests)

    def host(key: str) -> str:
        name = names.get(key, "")
        plain = _HOST_NAME.fullmatch(name) and not _RESERVED.fullmatch(name)
        return name if plain and uses[name] == 1 else key

    groups: dict[str, Any] = collections.defaultdict(lambda: {"hosts": {}})
    for target in targets:
        member = host(target.instance_id or target.port_id)
        owners = {"project": target.project_id, "network": target.network_id}
        for kind, key in owners.items():
            if key:
                group = re.sub(r"\W", "_", f"{kind}_{key}", flags=re.ASCII)
                groups[group]["hosts"][member] = {}
    hosts = {
        host(key): {
            "ansible_host": key,
            "ansible_port": 22 if 22 in channel.ports else channel.ports[0],
            "ansible_ssh_common_args": "-o "
            + shlex.quote(f"ProxyCommand={_connect(channel, target)}"),
        }
        for key, target in guests.items()
    }
    return {"all": {"hosts": hosts, "children": dict(groups)}}


def _connect(channel: "Channel", target: "Target") -> str:
    guest = "--server" if target.instance_id else "--port"
    return f"openstack channel connect {channel.id} {guest} %h --guest-port %p"
