"""Gives each request an oslo context, a log line and metrics."""

import logging
import time
import urllib.parse
from wsgiref.types import WSGIApplication

from oslo_context import context
import prometheus_client
import webob
from webob.dec import wsgify

from channelsvc.api import routes
from channelsvc.api.middleware import environ

LOG = logging.getLogger(__name__)

_METHODS = {"HEAD", "OPTIONS", *(route.method for route in routes.ROUTES)}
_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)


class RequestLog:
    def __init__(
        self,
        application: WSGIApplication,
        registry: prometheus_client.CollectorRegistry,
    ) -> None:
        self._application = application
        self._requests = prometheus_client.Counter(
            "channelsvc_api_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=registry,
        )
        self._seconds = prometheus_client.Histogram(
            "channelsvc_api_request_duration_seconds",
            "Time taken to answer.",
            ["method", "route"],
            buckets=_BUCKETS,
            registry=registry,
        )

    @wsgify
    def __call__(self, request: webob.Request) -> webob.Response:
        started = time.monotonic()
        path = request.environ.get("PATH_INFO", "")
        # Making a context also makes it the thread's, for logs and RPC.
        request.environ[environ.CALLER] = context.RequestContext(
            request_id=request.environ[environ.REQUEST_ID],
            global_request_id=request.environ.get(environ.GLOBAL_REQUEST_ID),
        )
        response = request.get_response(self._application)
        elapsed = time.monotonic() - started

        # Labels come from the route table, so callers cannot make new series.
        method = request.method if request.method in _METHODS else "other"
        route = next((each.path for each in routes.at(path).values()), "other")
        self._requests.labels(method, route, response.status_int).inc()
        self._seconds.labels(method, route).observe(elapsed)
        LOG.log(
            logging.DEBUG if route == "/healthcheck" else logging.INFO,
            "%s %s %s: %d in %.3f s",
            _escaped(request.remote_addr or "-"),
            method,
            _escaped(path),
            response.status_int,
            elapsed,
        )
        return response


def _escaped(text: str) -> str:
    return urllib.parse.quote(text[:200], "/:", "latin-1", "replace")
