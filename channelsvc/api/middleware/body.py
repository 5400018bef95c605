"""Reads a request's body, and refuses one that is too large."""

import webob

from channelsvc.api.middleware.base import Middleware
from channelsvc.api.schema import limits
from channelsvc.model import errors

TOO_LARGE = f"the body is larger than the limit of {limits.BODY_BYTES} bytes"


class BoundedBody(Middleware):
    def handle(self, request: webob.Request) -> webob.Response:
        chunked = (
            "chunked" in request.headers.get("Transfer-Encoding", "").lower()
        )
        length = limits.DISCARDED_BYTES if chunked else request.content_length
        stream = request.environ["wsgi.input"]
        left = min(length or 0, limits.DISCARDED_BYTES)
        kept = bytearray()
        try:
            while left > 0 and (piece := stream.read(min(left, 2**16))):
                left -= len(piece)
                if len(kept) <= limits.BODY_BYTES:
                    kept += piece
        except Exception as error:  # Each WSGI server raises its own.
            if (
                max(len(kept), request.content_length or 0)
                <= limits.BODY_BYTES
            ):
                raise errors.Invalid(
                    "the body is cut short, or its chunks are malformed"
                ) from error
        if max(len(kept), request.content_length or 0) > limits.BODY_BYTES:
            raise errors.TooLarge(TOO_LARGE)
        request.body = bytes(kept)
        return request.get_response(self.application)
