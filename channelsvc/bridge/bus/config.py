"""The buses that the configuration lists."""

import asyncio
from typing import Any

from oslo_config import cfg
import oslo_messaging

from channelsvc.bridge.bus.base import Bus
from channelsvc.bridge.bus.memory import MemoryBus
from channelsvc.bridge.bus.rabbit import RabbitBus
from channelsvc.broker.oslo_private import Rabbit
from channelsvc.conf import bridge as options


def read(
    conf: cfg.ConfigOpts, loop: asyncio.AbstractEventLoop
) -> dict[str, Bus]:
    """Return each [bus:NAME] by its NAME, not yet started.

    :raises ValueError: naming the section at fault, and never its password.
    """
    buses = {}
    for group in options.bus_groups(conf):
        name = group.removeprefix(options.BUS_PREFIX)
        try:
            buses[name] = _bus(name, conf, conf[group], loop)
        except (
            ValueError,
            cfg.Error,
            oslo_messaging.DriverLoadFailure,
        ) as error:
            raise ValueError(f"[{group}] {error}") from None
    return buses


def _bus(
    name: str,
    conf: cfg.ConfigOpts,
    group: Any,
    loop: asyncio.AbstractEventLoop,
) -> Bus:
    text, exchanges = group.transport_url, tuple(group.exchanges)
    if not exchanges:
        raise ValueError("exchanges must list at least one")
    try:
        url = oslo_messaging.TransportURL.parse(conf, text) if text else None
    except (oslo_messaging.InvalidTransportURL, ValueError):
        url = None
    if url is not None and url.transport == "kombu+memory":
        return MemoryBus(exchanges, loop)
    if url is not None and url.transport in ("rabbit", "kombu"):
        rabbit = Rabbit(oslo_messaging.get_rpc_transport(conf, url))
        return RabbitBus(name, rabbit, exchanges, loop)
    raise ValueError(
        "transport_url must be like rabbit://USER:PASSWORD@HOST:5672/VHOST"
    )
