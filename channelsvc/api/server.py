"""Runs the API on an embedded web server, cheroot."""

import logging
import threading
from typing import Any

from cheroot import server, wsgi
from oslo_config import cfg
from oslo_context import context
import oslo_messaging
import prometheus_client

from channelsvc.api import deploy, metrics
from channelsvc.api.context.resources import Resources
from channelsvc.api.middleware import body, faults
from channelsvc.api.schema import limits

LOG = logging.getLogger(__name__)


class _Request(server.HTTPRequest):
    def simple_response(self, status: str, msg: str = "") -> None:
        """Answer in JSON what cheroot refuses before the application runs."""
        code = int(status[:3])
        detail = body.TOO_LARGE if "entity sent" in msg else msg or status
        document = faults.document(
            code, [detail], context.generate_request_id()
        )
        head = (
            f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(document)}\r\nConnection: close\r\n\r\n"
        )
        self.close_connection = True
        try:
            self.conn.wfile.write(head.encode() + document)
        except OSError as error:
            LOG.debug("The client did not wait for its error: %s", error)


class _Connection(server.HTTPConnection):
    RequestHandlerClass = _Request


class _WebServer(wsgi.Server):
    ConnectionClass = _Connection
    max_request_header_size = limits.HEADER_BYTES
    max_request_body_size = limits.DISCARDED_BYTES
    # The accepting thread notices stop() only this often.
    expiration_interval = 0.1

    def error_log(
        self, msg: str = "", level: int = logging.INFO, traceback: bool = False
    ) -> None:
        LOG.log(level, "%s", msg, exc_info=traceback)


class Server:
    def __init__(
        self, conf: cfg.ConfigOpts, transport: oslo_messaging.Transport
    ) -> None:
        self._options = conf.api
        self.resources = Resources(conf, transport)
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(
            metrics.DeploymentCollector(self.resources.database)
        )
        self._registry.register(
            metrics.BusCollector(self.resources.bus_health)
        )
        self._web = _WebServer(
            (conf.api.host, conf.api.port),
            deploy.application(self.resources, self._registry),
            numthreads=conf.api.threads,
            request_queue_size=1024,
            server_name="channelsvc",
        )
        self._thread = threading.Thread(
            target=self._web.serve, name="api", daemon=True
        )
        self._exporter: Any = None

    @property
    def url(self) -> str:
        host, port = self._web.bind_addr[:2]
        return f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def start(self) -> None:
        """:raises OSError: if an address is taken, or is not this host's."""
        options = self._options
        names = "metrics_host and metrics_port"
        try:
            if options.metrics_port is not None:
                self._exporter, _ = prometheus_client.start_http_server(
                    options.metrics_port, options.metrics_host, self._registry
                )
            names = "host and port"
            self._web.prepare()
        except OSError as error:
            self.stop()
            raise OSError(f"cannot listen on [api] {names}: {error}") from None
        self._thread.start()
        LOG.info("The API listens on %s", self.url)

    def stop(self) -> None:
        self._web.stop()
        if self._thread.is_alive():
            self._thread.join()
        if self._exporter:
            self._exporter.shutdown()
            self._exporter.server_close()
            self._exporter = None
        self.resources.close()
