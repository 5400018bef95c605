"""Neutron's notifications, as hints of which networks to read again.

Their payloads are cut down by the policy of whoever made the change, so
nothing but an id is taken from them.
"""

from collections.abc import Callable, Iterator
import contextlib

from oslo_config import cfg
import oslo_messaging

from channelsvc.model import text

_EVENTS = (
    r"^(network|subnet|port|rbac_policy|tag|tags)\.\w+\.end$"
    r"|^router\.interface\."
)
_NETWORK_KEYS = ("network_id", "object_id", "parent_resource_id")


def network_ids(payload: object, kind: str = "") -> Iterator[str]:
    """Yield the networks that a payload names, a bulk request's included."""
    if isinstance(payload, list):
        for item in payload:
            yield from network_ids(item, kind)
    elif isinstance(payload, dict):
        # These two can also be about things other than networks.
        about = payload.get("object_type") or payload.get("parent_resource")
        if about not in (None, "network", "networks"):
            return
        is_network = kind in ("network", "networks")
        for key, value in payload.items():
            if key in _NETWORK_KEYS or (is_network and key == "id"):
                with contextlib.suppress(ValueError):
                    yield text.uuid(str(value))
            elif not kind:
                yield from network_ids(value, key)


class _Endpoint:
    filter_rule = oslo_messaging.NotificationFilter(event_type=_EVENTS)

    def __init__(self, on_change: Callable[[set[str]], None]) -> None:
        self._on_change = on_change

    def info(
        self,
        context: object,
        publisher_id: str,
        event_type: str,
        payload: object,
        metadata: object,
    ) -> None:
        self._on_change(set(network_ids(payload)))


def listener(
    conf: cfg.ConfigOpts, on_change: Callable[[set[str]], None]
) -> oslo_messaging.MessageHandlingServer:
    """Return a listener, not yet started, on the configured topic."""
    options = conf.inventory
    transport = oslo_messaging.get_notification_transport(
        conf, options.notification_transport_url or conf.transport_url
    )
    target = oslo_messaging.Target(
        exchange=options.notification_exchange,
        topic=options.notification_topic,
    )
    return oslo_messaging.get_notification_listener(
        transport, [target], [_Endpoint(on_change)], executor="threading"
    )
