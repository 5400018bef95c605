"""The settings with which oslo.messaging declares exchanges and queues."""

from typing import Any


class QueueOptions:
    """What one set of [oslo_messaging_rabbit] options asks of the broker."""

    def __init__(self, options: Any) -> None:
        """:raises ValueError: if the options contradict each other."""
        quorum = options.rabbit_quorum_queue
        transient_quorum = options.rabbit_transient_quorum_queue
        if options.rabbit_ha_queues and (quorum or transient_quorum):
            raise ValueError(
                "rabbit_ha_queues and quorum queues exclude each other; turn "
                "one of them off"
            )
        self.durable = quorum or options.amqp_durable_queues
        self.auto_delete = options.amqp_auto_delete
        self.arguments = _arguments(options, quorum)
        self.fanout_durable = transient_quorum
        self.fanout_arguments = _arguments(options, transient_quorum)
        if seconds := options.rabbit_transient_queues_ttl:
            self.fanout_arguments["x-expires"] = seconds * 1000

    def declare_exchange(self, channel: Any, name: str) -> None:
        channel.exchange_declare(
            name, "topic", durable=self.durable, auto_delete=self.auto_delete
        )

    def declare_queue(self, channel: Any, name: str) -> None:
        channel.queue_declare(
            name,
            durable=self.durable,
            auto_delete=self.auto_delete,
            arguments=self.arguments,
        )


def _arguments(options: Any, quorum: bool) -> dict[str, Any]:
    if options.rabbit_ha_queues:
        return {"x-ha-policy": "all"}
    if not quorum:
        return {}
    limits = {
        "x-delivery-limit": options.rabbit_quorum_delivery_limit,
        "x-max-in-memory-length": options.rabbit_quorum_max_memory_length,
        "x-max-in-memory-bytes": options.rabbit_quorum_max_memory_bytes,
    }
    chosen = {name: value for name, value in limits.items() if value}
    return {"x-queue-type": "quorum", **chosen}
