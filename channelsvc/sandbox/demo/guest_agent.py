"""The demo's guest agent: plain oslo.messaging, given only a URL."""

import sys
from typing import Any

from oslo_config import cfg
import oslo_messaging


class Agent:
    def __init__(self, transport: oslo_messaging.Transport) -> None:
        self._settings: dict[str, str] = {}
        self._conductor = oslo_messaging.get_rpc_client(
            transport, oslo_messaging.Target(topic="conductor")
        )

    def prepare(self, context: dict[str, Any], database: str) -> None:
        self._settings["database"] = database
        self._conductor.cast({}, "heartbeat", status="ready")

    def describe(self, context: dict[str, Any]) -> dict[str, object]:
        return {**self._settings, "context": context}


def main(url: str) -> None:
    """Serve until standard input ends."""
    transport = oslo_messaging.get_rpc_transport(cfg.CONF, url)
    target = oslo_messaging.Target(topic="guestagent", server="guest")
    server = oslo_messaging.get_rpc_server(
        transport, target, [Agent(transport)]
    )
    server.start()
    sys.stdin.read()
    server.stop()
    server.wait()
    transport.cleanup()


if __name__ == "__main__":
    main(sys.argv[1])
