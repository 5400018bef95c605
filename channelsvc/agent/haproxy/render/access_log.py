"""Renders the access log's format: one line of JSON for each request.

HAProxy sends them without blocking, and drops what the reader cannot take.
"""

from collections.abc import Iterator

from channelsvc.agent.haproxy.render import quoting
from channelsvc.model.intent import template

# A record must fit its datagram, or it would be cut and stop being JSON.
# Escaping makes a byte six at most.
_PATH_BYTES = 512
_METHOD_BYTES = 32
_RECORD_BYTES = 4096

# Where each text field comes from. One that is missing is null.
_OF_CONNECTION = {
    field: f"var(sess.{field})"
    for field in template.IDENTITY_HEADERS
    if field != "ip"
}
_OF_REQUEST = {
    "method": f"method,bytes(0,{_METHOD_BYTES})",
    # The query is left out, since it often holds credentials.
    "path": f"path,bytes(0,{_PATH_BYTES})",
}
_OF_RESPONSE = {"backend": "bc_dst", "reason": "var(txn.refusal)"}

# These hold no text of a guest's.
_PLAIN = {
    "time": '"%[date,utime(%Y-%m-%dT%H:%M:%S)].'
    '%[date(0,ms),mod(1000),add(1000),regsub(^1,)]+00:00"',
    "transport": '"http"',
    "source": '"%ci"',
    "source_port": "%cp",
    "destination": '"%fi"',
    "destination_port": "%fp",
    "status": "%ST",
    "bytes_from_guest": "%U",
    "bytes_to_guest": "%B",
    "milliseconds": "%Ta",
    "ending": '"%ts"',
}


def rules(destination: str | None) -> Iterator[str]:
    """Yield the frontend's lines that write records to ``destination``."""
    if not destination:
        return
    if destination == "-":
        yield f"log stderr len {_RECORD_BYTES} format raw local0 info"
    else:
        target = quoting.word(destination)
        yield f"log {target} len {_RECORD_BYTES} format local local0 info"
    yield "log-tag channelsvc-http"
    yield "option dontlognull"
    fields, without_request = {**_PLAIN}, {**_PLAIN}
    for action, scope, sources in (
        ("tcp-request session", "sess", _OF_CONNECTION),
        ("http-request", "txn", _OF_REQUEST),
        ("http-after-response", "txn", _OF_RESPONSE),
    ):
        for name, source in sources.items():
            yield (
                f"{action} set-var-fmt({scope}.json_{name}) "
                f"'\"%[{source},json(utf8s)]\"' if {{ {source} -m found }}"
            )
            fields[name] = f"%[var({scope}.json_{name},null)]"
            without_request[name] = fields[name] if scope == "sess" else "null"
    yield f"log-format {_object(fields)}"
    yield f"error-log-format {_object(without_request)}"


def _object(fields: dict[str, str]) -> str:
    members = ",".join(f'"{name}":{value}' for name, value in fields.items())
    return f"'{{{members}}}'"
