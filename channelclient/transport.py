"""Requests to the API: its endpoint, the microversion, and errors."""

from collections.abc import Mapping
import dataclasses
from typing import Any
import urllib.parse

from keystoneauth1 import exceptions as keystone_errors
from keystoneauth1.session import Session
import requests

from channelclient import errors

SERVICE_TYPE = "channel"
#: The newest microversion whose fields this client knows.
API_VERSION = "1.2"
#: Seconds to wait for an answer, when the session does not say.
DEFAULT_TIMEOUT = 60.0


@dataclasses.dataclass(frozen=True)
class Reply:
    """A successful answer."""

    body: dict[str, Any]
    etag: str | None


def path(*segments: str) -> str:
    """Join segments, so that no text in one can reach another route."""
    if not all(segments):
        raise errors.ChannelError("An id must not be empty")
    # Requests removes dot segments, even escaped ones, before it sends.
    if dots := {".", ".."}.intersection(segments):
        raise errors.ChannelError(f"{dots.pop()!r} is not an id")
    return "/".join(
        urllib.parse.quote(segment, safe="", errors="replace")
        for segment in segments
    )


@dataclasses.dataclass(eq=False)
class Transport:
    """Sends requests through a keystoneauth session."""

    session: Session
    _: dataclasses.KW_ONLY
    endpoint: str | None
    interface: str | list[str]
    region_name: str | None
    #: The microversion that the user chose, if any.
    api_version: str | None
    global_request_id: str | None
    #: The API's newest microversion, once it has refused ours.
    _fallback: str | None = dataclasses.field(default=None, init=False)

    def request(
        self,
        method: str,
        route: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        if_match: str | None = None,
    ) -> Reply:
        """Send a request to a route under ``/v1``, or raise ChannelError."""
        request = method, route + _query_string(query or {}), body, if_match
        version = self.api_version or self._fallback or API_VERSION
        response = self._send(version, *request)
        if response.status_code == 406 and not self.api_version:
            match _reply(self._send("latest", "GET", "")).body:
                case {"version": {"max_version": str(newest)}}:
                    self._fallback = newest
                    response = self._send(newest, *request)
        return _reply(response)

    def _send(
        self,
        version: str,
        method: str,
        route: str,
        body: Mapping[str, Any] | None = None,
        if_match: str | None = None,
    ) -> requests.Response:
        headers = {
            "Accept": "application/json",
            "OpenStack-API-Version": f"{SERVICE_TYPE} {version}",
        }
        if self.global_request_id:
            headers["X-OpenStack-Request-ID"] = self.global_request_id
        if if_match is not None:
            headers["If-Match"] = if_match
        try:
            return self.session.request(
                f"{self._root()}/v1/{route}",
                method,
                json=body,
                headers=headers,
                raise_exc=False,
                timeout=self.session.timeout or DEFAULT_TIMEOUT,
                # Keystoneauth would log a body, secrets and all.
                log=body is None,
            )
        except keystone_errors.HttpError as error:
            # The API's own errors are not raised: this one is Keystone's.
            raise errors.for_status(error.http_status)(
                error.http_status,
                f"Could not get a token: {error.message}",
                request_id=error.request_id,
            ) from error
        except keystone_errors.ClientException as error:
            where = f" at {self.endpoint}" if self.endpoint else ""
            raise errors.Unreachable(
                f"Cannot reach the channel service{where}: {_cause(error)}"
            ) from error

    def _root(self) -> str:
        self.endpoint = self.endpoint or self.session.get_endpoint(
            service_type=SERVICE_TYPE,
            interface=self.interface,
            region_name=self.region_name,
        )
        if not self.endpoint:
            raise keystone_errors.EndpointNotFound("no endpoint is set")
        if not self.endpoint.lower().startswith(("http://", "https://")):
            raise keystone_errors.EndpointNotFound(
                "the endpoint must start with http:// or https://"
            )
        return self.endpoint.rstrip("/").removesuffix("/v1")


def _query_string(query: Mapping[str, Any]) -> str:
    pairs = {}
    for name, value in query.items():
        if isinstance(value, bool):
            pairs[name] = str(value).lower()
        elif isinstance(value, list | tuple):
            pairs[name] = ",".join(value)
        elif value is not None:
            pairs[name] = value
    encoded = urllib.parse.urlencode(pairs, errors="replace")
    return f"?{encoded}" if encoded else ""


def _cause(error: BaseException) -> str:
    """Return the innermost exception's message, without its wrappers'."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)


def _reply(response: requests.Response) -> Reply:
    if response.status_code >= 400:
        raise _refusal(response)
    try:
        document = {} if response.status_code == 204 else response.json()
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise errors.BadResponse(
            f"{response.url} did not answer with a JSON object; check that "
            "the endpoint is that of the channel service"
        )
    return Reply(document, response.headers.get("ETag"))


def _refusal(response: requests.Response) -> errors.ApiError:
    try:
        entries = response.json()["errors"]
        code = entries[0].get("code")
        faults = [
            errors.Fault(entry.get("field"), str(entry["detail"]))
            for entry in entries
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        # A proxy's error page, say.
        code = None
        faults = [
            errors.Fault(None, f"{response.url} answered {response.reason}")
        ]
    return errors.for_status(response.status_code)(
        response.status_code,
        "; ".join(fault.detail for fault in faults),
        code,
        response.headers.get("X-OpenStack-Request-ID"),
        faults,
    )
