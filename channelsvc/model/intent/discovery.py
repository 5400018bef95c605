"""An inbound channel's targets, as Prometheus's service discovery has them."""

from collections.abc import Iterable
from typing import Protocol

from channelsvc.model.intent.channel import Channel


class Target(Protocol):
    """A guest's port that can be dialled."""

    @property
    def instance_id(self) -> str | None: ...
    @property
    def port_id(self) -> str: ...
    @property
    def network_id(self) -> str: ...
    @property
    def project_id(self) -> str | None: ...
    @property
    def ip_address(self) -> str: ...


def prometheus(
    channel: Channel, targets: Iterable[Target]
) -> list[dict[str, object]]:
    """Return the body of an answer to ``http_sd_configs``.

    Guests are named by id, since their addresses are not unique. A server
    with several ports is listed once, so that it is scraped once.
    """
    guests: dict[str, Target] = {}
    for target in targets:
        guests.setdefault(target.instance_id or target.port_id, target)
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
        for name, target in guests.items()
    ]
