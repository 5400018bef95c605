"""The client's objects and errors, in the forms that openstacksdk has."""

from collections.abc import Callable, Iterable, Iterator, Mapping
import contextlib
from typing import Any, ParamSpec

from openstack import exceptions, utils

from channelclient import errors
from channelclient.resources import Resource

P = ParamSpec("P")
#: An id, or an object that has one.
Reference = str | Mapping[str, Any]

_HTTP_ERRORS: dict[int, type[exceptions.HttpException]] = {
    400: exceptions.BadRequestException,
    403: exceptions.ForbiddenException,
    404: exceptions.NotFoundException,
    409: exceptions.ConflictException,
    412: exceptions.PreconditionFailedException,
}
_OTHER_ERRORS: dict[type[Exception], type[exceptions.SDKException]] = {
    errors.AmbiguousName: exceptions.DuplicateResource,
    errors.WaitTimeout: exceptions.ResourceTimeout,
    errors.WaitFailed: exceptions.ResourceFailure,
}


class Record(utils.Munch):
    """An object of the API, whose fields are both attributes and keys."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain dictionaries and lists."""
        return dict(utils.unmunchify(self))


def id_of(reference: Reference, key: str = "id") -> str:
    return reference if isinstance(reference, str) else str(reference[key])


@contextlib.contextmanager
def sdk_errors(ignore_missing: bool = False) -> Iterator[None]:
    """Raise each error of the client as the SDK's own."""
    try:
        yield
    except errors.ApiError as error:
        if ignore_missing and isinstance(error, errors.NotFound):
            return
        kind = _HTTP_ERRORS.get(error.status, exceptions.HttpException)
        raised = kind(str(error))
        raised.status_code = error.status
        raised.details = error.detail
        raised.request_id = error.request_id
        raise raised from error
    except errors.ChannelError as error:
        other = _OTHER_ERRORS.get(type(error), exceptions.SDKException)
        raise other(str(error)) from error


def one(
    call: Callable[P, Resource], /, *args: P.args, **kwargs: P.kwargs
) -> Record:
    """Make a call of the client that returns one object."""
    with sdk_errors():
        resource = call(*args, **kwargs)
    return _record(resource)


def find(
    call: Callable[[str], Resource], name_or_id: str, ignore_missing: bool
) -> Record | None:
    with sdk_errors(ignore_missing):
        return _record(call(name_or_id))
    return None


def each(resources: Iterable[Resource]) -> Iterator[Record]:
    """Follow one of the client's lists, which fetches as it goes."""
    with sdk_errors():
        yield from map(_record, resources)


def _record(resource: Resource) -> Record:
    fields = utils.munchify(resource.to_dict())
    return Record(fields, etag=resource.etag)
