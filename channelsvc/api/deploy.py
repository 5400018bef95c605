"""The middleware stack."""

from wsgiref.types import WSGIApplication

from oslo_middleware import cors, http_proxy_to_wsgi, request_id
import prometheus_client

from channelsvc.api import dispatch
from channelsvc.api.context.resources import Resources
from channelsvc.api.middleware import (
    auth,
    body,
    faults,
    microversion,
    request_log,
    url,
    watch,
)

_SHARED_HEADERS = [microversion.HEADER, "X-OpenStack-Request-ID"]


def application(
    resources: Resources,
    registry: prometheus_client.CollectorRegistry | None = None,
) -> WSGIApplication:
    """Return the WSGI application. The layer added last is the outermost."""
    conf = resources.conf
    conf.register_opts(cors.CORS_OPTS, "cors")
    allowed = [*_SHARED_HEADERS, "Content-Type", "If-Match", "X-Auth-Token"]
    exposed = [*_SHARED_HEADERS, "ETag", "Location"]
    conf.set_default("allow_headers", allowed, "cors")
    conf.set_default("expose_headers", exposed, "cors")

    app = dispatch.application(resources)
    app = auth.authenticated(app, conf, resources.closed)
    app = url.check(app)
    app = watch.watched(app)  # Inside body.read, which waits for the client.
    app = body.read(app)
    app = http_proxy_to_wsgi.HTTPProxyToWSGI(app, conf)
    app = faults.catch(app)
    app = microversion.negotiate(app)
    app = request_log.RequestLog(
        app, registry or prometheus_client.CollectorRegistry()
    )
    if conf.cors.allowed_origin:
        app = cors.CORS(app, conf)
    return request_id.RequestId(app, conf)
