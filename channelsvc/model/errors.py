"""The API's errors. Each has an HTTP status and a code that never changes."""


class ApiError(Exception):
    """A request is refused. Each argument says a fault, and what to do."""

    status = 400
    code = "channel.invalid"

    def __str__(self) -> str:
        return "; ".join(self.args)


class Invalid(ApiError):
    """Bad input. Each fault starts with the field that it is about."""


class Forbidden(ApiError):
    status, code = 403, "channel.forbidden"


class BackendForbidden(Forbidden):
    code = "channel.backend_forbidden"


class Mandatory(Forbidden):
    code = "channel.mandatory"


class NotFound(ApiError):
    status, code = 404, "channel.not_found"


class Conflict(ApiError):
    status, code = 409, "channel.conflict"


class AlreadyBound(Conflict):
    code = "channel.already_bound"


class NameTaken(Conflict):
    code = "channel.name_taken"


class PortConflict(Conflict):
    code = "channel.port_conflict"


class AddressInUse(Conflict):
    code = "channel.address_in_use"


class InUse(Conflict):
    code = "channel.in_use"


class Unreadable(Conflict):
    code = "channel.unreadable"


class OverQuota(Conflict):
    code = "channel.over_quota"


class PreconditionFailed(ApiError):
    status, code = 412, "channel.stale"


class TooLarge(ApiError):
    status, code = 413, "channel.too_large"


class NotJson(ApiError):
    status, code = 415, "channel.not_json"


class Unavailable(ApiError):
    status, code = 503, "channel.unavailable"
