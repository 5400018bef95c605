"""Runs the API on an embedded web server."""

import logging

from oslo_config import cfg
from oslo_context import context
import oslo_messaging
import prometheus_client

from channelsvc.api import deploy, metrics
from channelsvc.api.context.resources import Resources
from channelsvc.api.middleware import body, faults
from channelsvc.api.schema import limits
from channelsvc.web import server as web

LOG = logging.getLogger(__name__)


def _describe_error(status: int, cause: str) -> tuple[str, bytes]:
    """Put in JSON what is refused before the application runs."""
    detail = body.TOO_LARGE if "entity sent" in cause else cause
    request_id = context.generate_request_id()
    return "application/json", faults.document(status, [detail], request_id)


class Server:
    def __init__(
        self, conf: cfg.ConfigOpts, transport: oslo_messaging.Transport
    ) -> None:
        self._options = conf.api
        self.resources = Resources(conf, transport)
        self.registry = prometheus_client.CollectorRegistry()
        self.registry.register(
            metrics.DeploymentCollector(self.resources.database)
        )
        self.registry.register(metrics.BusCollector(self.resources.bus_health))
        self.registry.register(metrics.ThreadCollector())
        self.registry.register(
            metrics.WriteCollector(
                self.resources.database.lock_waits, self.resources.agents
            )
        )
        self._web = web.WebServer(
            (conf.api.host, conf.api.port),
            deploy.application(self.resources, self.registry),
            workers=conf.api.threads,
            header_bytes=limits.HEADER_BYTES,
            body_bytes=limits.BODY_BYTES,
            discarded_bytes=limits.DISCARDED_BYTES,
            describe_error=_describe_error,
        )
        self._exporter: web.WebServer | None = None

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
                self._exporter = web.serve_metrics(
                    options.metrics_host, options.metrics_port, self.registry
                )
            names = "host and port"
            self._web.listen()
        except OSError as error:
            self.stop()
            raise OSError(f"cannot listen on [api] {names}: {error}") from None
        LOG.info("The API listens on %s", self.url)

    def stop(self) -> None:
        self._web.close()
        if self._exporter:
            self._exporter.close()
            self._exporter = None
        self.resources.close()
