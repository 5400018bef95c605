"""Queues and exchanges, declared as oslo.messaging's rabbit driver does.

The broker refuses a declaration that differs from an earlier one, and stock
clients and servers declare the same objects.
"""

from typing import Any

import amqp

from channelsvc.bridge.bus.base import Queue


class Topology:
    """Declarations under one set of [oslo_messaging_rabbit] options."""

    def __init__(self, options: Any) -> None:
        quorum = options.rabbit_quorum_queue
        transient_quorum = options.rabbit_transient_quorum_queue
        if options.rabbit_ha_queues and (quorum or transient_quorum):
            raise ValueError(
                "rabbit_ha_queues and quorum queues exclude each other; turn "
                "one of them off"
            )
        self._durable = quorum or options.amqp_durable_queues
        self._auto_delete = options.amqp_auto_delete
        self._arguments = _arguments(options, quorum)
        self._fanout_durable = transient_quorum
        self._fanout_arguments = _arguments(options, transient_quorum)
        if seconds := options.rabbit_transient_queues_ttl:
            self._fanout_arguments["x-expires"] = seconds * 1000

    def declare_exchange(self, channel: Any, name: str) -> None:
        """Declare a topic exchange."""
        _exchange(channel, name, "topic", self._durable, self._auto_delete)

    def declare_queue(self, channel: Any, queue: Queue) -> None:
        """Declare a queue with its exchange, and bind them."""
        if queue.fanout:
            durable, auto_delete = self._fanout_durable, False
            arguments = self._fanout_arguments
            _exchange(channel, queue.exchange, "fanout", durable, True)
        else:
            durable, auto_delete = self._durable, self._auto_delete
            arguments = self._arguments
            self.declare_exchange(channel, queue.exchange)
        channel.queue_declare(
            queue.name,
            durable=durable,
            auto_delete=auto_delete,
            arguments=arguments,
        )
        channel.queue_bind(queue.name, queue.exchange, queue.name)


def _exchange(
    channel: Any, name: str, kind: str, durable: bool, auto_delete: bool
) -> None:
    try:
        channel.exchange_declare(
            name, kind, durable=durable, auto_delete=auto_delete
        )
    except amqp.PreconditionFailed as error:
        # Like oslo.messaging, share an exchange that was made transient.
        if not durable or "inequivalent arg 'durable'" not in str(error):
            raise
        _exchange(channel, name, kind, False, auto_delete)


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
