"""A stock oslo.messaging agent for guests. It knows nothing of channels.

As a script, for a VM: ``python agent.py TRANSPORT_URL``.
"""

import sys
import threading

from oslo_config import cfg
import oslo_messaging
from oslo_messaging._metrics import client as metrics


def configuration():
    conf = cfg.ConfigOpts()
    # oslo.messaging 17 registers these only on the global object.
    conf.register_opts(
        metrics.oslo_messaging_metrics, "oslo_messaging_metrics"
    )
    conf([], default_config_files=[])
    return conf


class Endpoint:
    target = oslo_messaging.Target(version="1.3")

    def __init__(self):
        self.noted = []
        self.contexts = []
        self.entered = threading.Event()
        self.proceed = threading.Event()

    def note(self, context, value=None):
        self.contexts.append(context)
        self.noted.append(value)

    def notes(self, context):
        return self.noted

    def echo(self, context, value=None):
        return value

    def show_context(self, context):
        return context

    def repeat(self, context, text, times):
        return text * times

    def fail(self, context):
        raise KeyError("no such volume")

    def linger(self, context, seconds=None):
        self.entered.set()
        self.proceed.wait(seconds)
        return "done"

    def read(self, context, path):
        with open(path) as file:
            return file.read()


class Backups:
    target = oslo_messaging.Target(namespace="backups", version="2.1")

    def echo(self, context, value=None):
        return {"backups": value}


class Agent:
    """With one worker it handles messages strictly in order of arrival."""

    def __init__(
        self, url, target=None, endpoint=None, serializer=None, workers=1
    ):
        self.endpoint = endpoint or Endpoint()
        self.transport = oslo_messaging.get_rpc_transport(configuration(), url)
        self._server = oslo_messaging.get_rpc_server(
            self.transport,
            target or oslo_messaging.Target(topic="agent", server="guest"),
            [self.endpoint, Backups()],
            serializer=serializer,
        )
        self._server.start(override_pool_size=workers)

    def client(self, topic, **options):
        return oslo_messaging.get_rpc_client(
            self.transport, oslo_messaging.Target(topic=topic), **options
        )

    def stop(self):
        if isinstance(self.endpoint, Endpoint):
            self.endpoint.proceed.set()
        self._server.stop()
        self._server.wait()
        self.transport.cleanup()


if __name__ == "__main__":
    Agent(sys.argv[1])
    threading.Event().wait()
