"""Every way in which the proxy says no."""

import dataclasses

_CHALLENGES = 'Basic realm="channel"', 'Bearer realm="channel"'


@dataclasses.dataclass(eq=False)
class Refusal(Exception):
    """An error for the client, which names nothing that it did not send."""

    status: int
    #: One word, for the metrics and the access record.
    reason: str
    text: str

    def headers(self) -> list[tuple[str, str]]:
        if self.status in (401, 407):
            who = "WWW" if self.status == 401 else "Proxy"
            return [(f"{who}-Authenticate", each) for each in _CHALLENGES]
        return [("Retry-After", "1")] if self.status in (429, 503) else []


def bad_request(text: str, status: int = 400) -> Refusal:
    return Refusal(status, "bad_request", text)


def unauthenticated(given: bool) -> Refusal:
    how = (
        "send a token as Bearer, or an application credential's id and "
        "secret as Basic"
    )
    if given:
        text = f"The credential is wrong or has expired: {how}"
        return Refusal(407, "bad_credential", text)
    return Refusal(407, "no_credential", f"A credential is needed: {how}")


def forbidden() -> Refusal:
    return Refusal(
        403,
        "forbidden",
        "You may not dial that target and port, or it does not exist. It "
        "takes the member role, and an inbound channel that lists the port "
        "and is bound to the guest's network",
    )


def unknown_channel() -> Refusal:
    return Refusal(
        403,
        "forbidden",
        "You may not dial through that channel, or it does not exist",
    )


def ambiguous_address() -> Refusal:
    return Refusal(
        409,
        "ambiguous",
        "More than one of your targets has that address: use an instance id "
        "or a port id",
    )


def ambiguous_channel() -> Refusal:
    return Refusal(
        409, "ambiguous", "More than one channel has that name: use its id"
    )


def over_limit(option: str) -> Refusal:
    return Refusal(
        429,
        "user_limit",
        f"You have reached this proxy's limit, [proxy] {option}",
    )


def project_over_limit(option: str) -> Refusal:
    return Refusal(
        429,
        "project_limit",
        f"Your project has reached this proxy's limit, [proxy] {option}",
    )


def over_share() -> Refusal:
    return Refusal(
        429,
        "guest_project_limit",
        "Your connections to that project's guests already take half of what "
        "you have left on this proxy",
    )


def too_many_credentials() -> Refusal:
    return Refusal(
        429,
        "source_limit",
        "Too many new credentials from your address are waiting for Keystone",
    )


def unavailable(what: str) -> Refusal:
    """:param what: ``Keystone`` or ``database``."""
    return Refusal(
        503,
        f"{what.lower()}_unavailable",
        f"The proxy's {what} does not answer: try again",
    )


def busy() -> Refusal:
    return Refusal(
        503,
        "lookups_busy",
        "Too many of your requests are waiting for the database: try again",
    )


def internal_error() -> Refusal:
    return Refusal(500, "internal_error", "The proxy failed: its log says why")


def no_keys() -> Refusal:
    return Refusal(
        503,
        "no_keys",
        "This proxy cannot decrypt the hosts' keys: an admin must give it the "
        "other controllers' Fernet keys",
    )


def guest_refused(port: int) -> Refusal:
    return Refusal(
        502,
        "guest_refused",
        f"The guest refused the connection. Check that it listens on port "
        f"{port}, and that {_security_group(port)}",
    )


def guest_silent(port: int) -> Refusal:
    return Refusal(
        504,
        "guest_timeout",
        f"The guest did not answer. Check that it is running, and that "
        f"{_security_group(port)}",
    )


def with_untried_ports(refusal: Refusal) -> Refusal:
    text = (
        f"{refusal.text}. Not every port of the server was tried: dial the "
        "id of the port that you want"
    )
    return dataclasses.replace(refusal, text=text)


def no_host() -> Refusal:
    return Refusal(
        502,
        "no_host",
        "No host can reach the guest now: 'openstack channel diagnose' says "
        "why, and checks its security group",
    )


def channel_limit() -> Refusal:
    return Refusal(
        429,
        "channel_limit",
        "The guest's host is at a limit on this channel's connections",
    )


def bad_answer() -> Refusal:
    return Refusal(
        502,
        "bad_answer",
        "The guest did not answer in HTTP, or sent too many headers: for "
        "other protocols, use CONNECT",
    )


def redirected() -> Refusal:
    return Refusal(
        502,
        "redirected",
        "The guest answered with a redirect to another host or port, which "
        "is not passed on: dial that yourself, or use CONNECT",
    )


def slow_answer() -> Refusal:
    return Refusal(
        504, "idle", "The guest took the request, and did not answer in time"
    )


def _security_group(port: int) -> str:
    return (
        f"its security group admits TCP port {port} from 169.254.169.254/32, "
        "or in port mode from the binding's address"
    )
