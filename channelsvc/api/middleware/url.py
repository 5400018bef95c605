"""Makes a request's URL safe to read, and to build links from."""

import urllib.parse
from wsgiref.types import WSGIApplication

import webob
from webob.dec import wsgify

from channelsvc.model import errors


@wsgify.middleware
def check(request: webob.Request, app: WSGIApplication) -> webob.Response:
    script, path, query = (
        request.environ.get(key, "").encode("latin-1")
        for key in ("SCRIPT_NAME", "PATH_INFO", "QUERY_STRING")
    )
    try:
        for part in script, path, urllib.parse.unquote_to_bytes(query):
            part.decode()
    except UnicodeDecodeError:  # WebOb would raise it at each later use.
        raise errors.Invalid("the URL is not UTF-8") from None
    # Proxies and WSGI servers may end their part of the prefix with "/".
    steps = request.script_name.split("/")
    request.script_name = "".join(f"/{step}" for step in steps if step)
    return request.get_response(app)
