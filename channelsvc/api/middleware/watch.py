"""Has each request watched, so that one which is stuck gets reported."""

from wsgiref.types import WSGIApplication

import webob
from webob.dec import wsgify

from channelsvc import stuck_threads
from channelsvc.api.middleware import environ


@wsgify.middleware
def watched(request: webob.Request, app: WSGIApplication) -> webob.Response:
    name = f"Request {request.environ[environ.REQUEST_ID]}"
    with stuck_threads.watched(name):
        return request.get_response(app)
