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
)

_SHARED_HEADERS = [microversion.HEADER, "X-OpenStack-Request-ID"]


def application(
    resources: Resources,
    registry: prometheus_client.CollectorRegistry | None = None,
) -> WSGIApplication:
    """Return the WSGI application. The layer added last is the outermost."""
    conf = resources.conf
    conf.register_opts(cors.CORS_OPTS, "cors")
    for name, value in {
        "allow_headers": [
            *_SHARED_HEADERS,
            "Content-Type",
            "If-Match",
            "X-Auth-Token",
        ],
        "expose_headers": [*_SHARED_HEADERS, "ETag", "Location"],
    }.items():
        conf.set_default(name, value, "cors")

    app = dispatch.application(resources)
    app = auth.Authentication(app, conf, resources.closed)
    app = url.Utf8Url(app)
    app = body.BoundedBody(app)
    app = http_proxy_to_wsgi.HTTPProxyToWSGI(app, conf)
    app = faults.Faults(app)
    app = microversion.Microversion(app)
    app = request_log.RequestLog(
        app, registry or prometheus_client.CollectorRegistry()
    )
    if conf.cors.allowed_origin:
        app = cors.CORS(app, conf)
    return request_id.RequestId(app, conf)
