"""What the client raises. Every message is one line."""

from collections.abc import Sequence
from typing import NamedTuple

NOT_FOUND = "channel.not_found"


def one_line(text: str) -> str:
    """Escape what would break a line or drive a terminal."""
    return "".join(
        character if character.isprintable() else repr(character)[1:-1]
        for character in text
    )


class ChannelError(Exception):
    """The base of all the client's errors."""

    def __str__(self) -> str:
        return one_line(super().__str__())


class Unreachable(ChannelError):
    """There is no endpoint for the service, or no answer from it."""


class BadResponse(ChannelError):
    """Something answered, but not as the channel API does."""


class AmbiguousName(ChannelError):
    """Several objects have the name that was given."""

    def __init__(self, kind: str, name: str, ids: Sequence[str]) -> None:
        shown = ", ".join([*ids[:5], "..."] if len(ids) > 5 else ids)
        super().__init__(
            f"More than one {kind} is named {name!r}; use an id: {shown}"
        )
        self.ids = list(ids)


class WaitFailed(ChannelError):
    """A binding that was waited for is not being served."""

    def __init__(
        self, message: str, binding_id: str, status: str, detail: str
    ) -> None:
        super().__init__(f"{message}: {detail}" if detail else message)
        self.binding_id = binding_id
        self.status = status
        self.detail = detail


class WaitTimeout(WaitFailed):
    """A binding was still being built when the time ran out."""


class BadManifest(ChannelError):
    """A manifest cannot be applied. ``problems`` each give a line of it."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__("; ".join(problems))
        self.problems = list(problems)


class ApplyFailed(ChannelError):
    """A manifest passed its checks, and then a batch of its changes failed.

    ``made`` names the changes of the earlier batches, which stay.
    """

    def __init__(self, message: str, made: Sequence[str]) -> None:
        super().__init__(message)
        self.made = list(made)


class Fault(NamedTuple):
    """One thing that was wrong with a request."""

    field: str | None
    detail: str


class ApiError(ChannelError):
    """The API refused a request.

    It carries ``status``, ``code``, ``detail`` and ``request_id``. For forms,
    ``faults`` has each fault's field, such as ``backends[0].host`` or None,
    and its own detail.
    """

    def __init__(
        self,
        status: int,
        detail: str,
        code: str | None = None,
        request_id: str | None = None,
        faults: Sequence[Fault] = (),
    ) -> None:
        self.status = status
        self.detail = detail
        self.faults = list(faults) or [Fault(None, detail)]
        self.code = code
        self.request_id = request_id
        origin = f"HTTP {status}" + (f", {request_id}" if request_id else "")
        super().__init__(f"{self.detail} ({origin})")


class BadRequest(ApiError):
    """400: the request is not valid."""


class Unauthorized(ApiError):
    """401: the credentials are missing, wrong or expired."""


class Forbidden(ApiError):
    """403: policy does not allow it."""


class NotFound(ApiError):
    """404: there is no such object, or the caller may not see it."""


class Conflict(ApiError):
    """409: it clashes with another object or with a quota."""


class PreconditionFailed(ApiError):
    """412: the object has changed since its ETag was read."""


class ServerError(ApiError):
    """5xx: the service failed."""


_BY_STATUS = {
    400: BadRequest,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    412: PreconditionFailed,
}


def for_status(status: int) -> type[ApiError]:
    """Return the class that stands for an HTTP status."""
    return ServerError if status >= 500 else _BY_STATUS.get(status, ApiError)
