"""The OpenStack-API-Version header."""

from wsgiref.types import WSGIApplication

import microversion_parse
import webob
from webob.dec import wsgify

from channelsvc.api.middleware import environ, faults
from channelsvc.api.schema.microversions import VERSIONS
from channelsvc.model.base import quote

SERVICE_TYPE = "channel"
HEADER = "OpenStack-API-Version"


@wsgify.middleware
def negotiate(request: webob.Request, app: WSGIApplication) -> webob.Response:
    try:
        version = microversion_parse.extract_version(
            request.headers, SERVICE_TYPE, VERSIONS
        )
    except (TypeError, ValueError) as error:
        return faults.response(
            request,
            406 if isinstance(error, ValueError) else 400,
            f"{HEADER}: {quote(request.headers.get(HEADER))} is not "
            f"served; ask for '{SERVICE_TYPE} {VERSIONS[0]}' up to "
            f"'{SERVICE_TYPE} {VERSIONS[-1]}'",
        )
    request.environ[environ.MICROVERSION] = str(version)
    response = request.get_response(app)
    response.headers[HEADER] = f"{SERVICE_TYPE} {version}"
    response.headers.add("Vary", HEADER)
    return response
