"""The reasons for which HAProxy refuses a request, and its answers."""

from collections.abc import Iterator
import enum

#: The stick table that counts refusals, keyed by ``CHANNEL|REASON``.
TABLE = "refusals"


class Refusal(enum.Enum):
    """Each name, in lower case, is a reason in metrics and access records."""

    DENIED = 403, "This caller may not use the channel."
    IDENTITY_UNKNOWN = 503, "This caller is not known yet. Try again."
    BUSY = 503, "Too many connections. Try again."
    RATE_LIMIT = 503, "Too many requests. Try again."
    BAD_TARGET = 400, "The request target must be a path."
    BAD_HEADER = 400, "A header holds a NUL byte, or a length is empty."
    RESERVED_TRAILER = 400, "A trailer has the name of a reserved header."
    METHOD = 405, "Channels do not carry this method."
    NOT_ALLOWED = 403, "The channel does not allow this method and path."
    MISDIRECTED = 421, "This connection is not for that host."
    TOO_LARGE = 413, "The body is larger than the channel allows."
    LENGTH_REQUIRED = 411, "The channel needs a Content-Length."

    def __init__(self, status: int, text: str) -> None:
        self.status = status
        self.text = text
        self.reason = self.name.lower()

    def when(self, condition: str) -> str:
        """Return a rule that marks a request. The first mark stays."""
        return (
            f"http-request set-var(txn.refusal,ifnotset) str({self.reason}) "
            f"if {condition}"
        )


def reply(status: int, text: str) -> str:
    """Return the arguments that make HAProxy send this response itself."""
    retry = " hdr Retry-After 1" if status == 503 else ""
    return f'status {status} content-type text/plain string "{text}\\n"{retry}'


def answers() -> Iterator[str]:
    """Yield the rules that count a marked request and turn it away."""
    yield "acl refused var(txn.refusal) -m found"
    yield (
        "http-request track-sc1 var(sess.channel_id),concat(|,txn.refusal) "
        f"table {TABLE} if refused"
    )
    yield "http-request sc-inc-gpc0(1) if refused"
    for refusal in Refusal:
        yield (
            f"http-request deny {reply(refusal.status, refusal.text)} "
            f"if refused {{ var(txn.refusal) -m str {refusal.reason} }}"
        )
