"""Turns every error, from whichever layer, into a JSON response."""

from collections.abc import Sequence
import http
import logging
import re
from wsgiref.types import WSGIApplication

from keystoneauth1 import exceptions as keystone
import webob
from webob.dec import wsgify
import webob.exc

from channelsvc.api.middleware import environ
from channelsvc.api.schema import views
from channelsvc.db import engine, keys
from channelsvc.model import errors

LOG = logging.getLogger(__name__)

_FIELD = re.compile(r"([a-z_-]+(?:[.\[]\S*)?): ")
_CODES = {
    400: errors.Invalid.code,
    401: "channel.unauthenticated",
    404: errors.NotFound.code,
    405: "channel.method_not_allowed",
    406: "channel.unknown_version",
    413: errors.TooLarge.code,
    414: errors.TooLarge.code,
    500: "channel.internal",
    503: errors.Unavailable.code,
}
_NO_TOKEN = "send a valid token in X-Auth-Token"
_NO_KEYSTONE = "Keystone cannot check the token now; try again later"
_RETRY_AFTER = "5"


def document(
    status: int, details: Sequence[str], request_id: str, code: str = ""
) -> bytes:
    """Return the body of an error."""
    faults = [
        views.Fault(
            status=status,
            code=code or _CODES.get(status, errors.Invalid.code),
            title=http.HTTPStatus(status).phrase,
            detail=detail.encode(errors="backslashreplace").decode(),
            request_id=request_id,
            field=found[1] if (found := _FIELD.match(detail)) else None,
        )
        for detail in details
    ]
    return views.Faults(errors=faults).model_dump_json().encode()


def response(
    request: webob.Request, status: int, *details: str, code: str = ""
) -> webob.Response:
    request_id = request.environ[environ.REQUEST_ID]
    answer = webob.Response(
        document(status, details, request_id, code),
        status=status,
        content_type="application/json",
    )
    if status == errors.Unavailable.status:
        answer.headers["Retry-After"] = _RETRY_AFTER
    return answer


@wsgify.middleware
def catch(request: webob.Request, app: WSGIApplication) -> webob.Response:
    try:
        answer = request.get_response(app)
    except errors.ApiError as error:
        return response(request, error.status, *error.args, code=error.code)
    except engine.FAILURES as error:
        LOG.error("The database failed: %s", error)
        detail = "the database cannot be used now; try again later"
        return response(request, 503, detail)
    except keys.KeysError as error:
        LOG.error("The encryption keys failed: %s", error)
        detail = "this controller's encryption keys fail; tell an admin"
        return response(request, 503, detail)
    except keystone.ClientException as error:
        LOG.error("Keystone failed: %s", error)
        return response(request, 503, _NO_KEYSTONE)
    except Exception:
        LOG.exception("A request failed")
        detail = "the service has a fault; give an admin the request id"
        return response(request, 500, detail)
    return answer if answer.status_int < 400 else _reword(request, answer)


def _reword(request: webob.Request, answer: webob.Response) -> webob.Response:
    """Put an error from pecan or keystonemiddleware into the API's format."""
    raised = request.environ.get("pecan.original_exception")
    detail = {401: _NO_TOKEN, 503: _NO_KEYSTONE}.get(
        answer.status_int, getattr(raised, "detail", None) or answer.status
    )
    reworded = response(request, answer.status_int, detail)
    for name in "Allow", "WWW-Authenticate":
        if name in answer.headers:
            reworded.headers[name] = answer.headers[name]
    return reworded
