"""The buses that the configuration lists."""

import asyncio
import dataclasses

from oslo_config import cfg
import oslo_messaging

from channelsvc.bridge.bus.base import Bus
from channelsvc.bridge.bus.memory import MemoryBus
from channelsvc.bridge.bus.rabbit import RabbitBus
from channelsvc.conf import bridge as options


@dataclasses.dataclass(frozen=True)
class ConfiguredBus:
    """A broker, and where on it channels may be."""

    bus: Bus
    exchanges: tuple[str, ...]


def read(
    conf: cfg.ConfigOpts, loop: asyncio.AbstractEventLoop
) -> dict[str, ConfiguredBus]:
    """Return each [bus:NAME] by its NAME, not yet started.

    :raises ValueError: naming the section at fault, and never its password.
    """
    sections = {}
    for group in options.bus_groups(conf):
        name = group.removeprefix(options.BUS_PREFIX)
        exchanges = tuple(conf[group].exchanges)
        try:
            if not exchanges:
                raise ValueError("exchanges must list at least one")
            bus = _bus(name, conf, conf[group].transport_url, loop)
        except (
            ValueError,
            cfg.Error,
            oslo_messaging.DriverLoadFailure,
        ) as error:
            raise ValueError(f"[{group}] {error}") from None
        sections[name] = ConfiguredBus(bus, exchanges)
    return sections


def _bus(
    name: str,
    conf: cfg.ConfigOpts,
    text: str | None,
    loop: asyncio.AbstractEventLoop,
) -> Bus:
    try:
        url = oslo_messaging.TransportURL.parse(conf, text) if text else None
    except (oslo_messaging.InvalidTransportURL, ValueError):
        url = None
    if url is not None and url.transport == "kombu+memory":
        return MemoryBus(loop)
    if url is not None and url.transport in ("rabbit", "kombu"):
        return RabbitBus(name, conf, url, loop)
    raise ValueError(
        "transport_url must be like rabbit://USER:PASSWORD@HOST:5672/VHOST"
    )
