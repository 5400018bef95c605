"""Refuses URLs that are not UTF-8, on which WebOb would raise an exception."""

import urllib.parse

import webob

from channelsvc.api.middleware.base import Middleware
from channelsvc.model import errors


class Utf8Url(Middleware):
    def handle(self, request: webob.Request) -> webob.Response:
        script, path, query = (
            request.environ.get(key, "").encode("latin-1")
            for key in ("SCRIPT_NAME", "PATH_INFO", "QUERY_STRING")
        )
        try:
            for part in script, path, urllib.parse.unquote_to_bytes(query):
                part.decode()
        except UnicodeDecodeError:
            raise errors.Invalid("the URL is not UTF-8") from None
        return request.get_response(self.application)
