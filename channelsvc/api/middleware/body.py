"""Reads a request's body, and refuses one that is too large."""

from wsgiref.types import WSGIApplication

import webob
from webob.dec import wsgify

from channelsvc.api.schema import limits
from channelsvc.model import errors

TOO_LARGE = f"the body is larger than the limit of {limits.BODY_BYTES} bytes"


@wsgify.middleware
def read(request: webob.Request, app: WSGIApplication) -> webob.Response:
    declared = request.content_length or 0
    chunked = "chunked" in request.headers.get("Transfer-Encoding", "").lower()
    left = limits.DISCARDED_BYTES
    if not chunked:
        left = min(declared, left)
    stream, kept = request.environ["wsgi.input"], bytearray()
    try:
        while left > 0 and (piece := stream.read(min(left, 2**16))):
            left -= len(piece)
            if len(kept) <= limits.BODY_BYTES:
                kept += piece
    except Exception as error:  # Each WSGI server raises its own.
        if max(len(kept), declared) <= limits.BODY_BYTES:
            raise errors.Invalid(
                "the body is cut short, or its chunks are malformed"
            ) from error
    if max(len(kept), declared) > limits.BODY_BYTES:
        raise errors.TooLarge(TOO_LARGE)
    request.body = bytes(kept)
    return request.get_response(app)
